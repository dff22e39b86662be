"""Recording a live agent. It imports nothing heavy, since it runs inside the agent."""
