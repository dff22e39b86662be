"""Other APIs' messages, put into OpenAI chat form."""
