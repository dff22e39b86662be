"""Run the command as `python -m rehearing_cli`."""

from rehearing_cli.main import main

if __name__ == "__main__":
    main()
