"""`python -m subcuber`."""

from subcuber.cli import main

if __name__ == "__main__":
    main()
