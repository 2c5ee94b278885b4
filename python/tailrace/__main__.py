"""`python -m tailrace` is the `tailrace` command."""

from _tailrace_command import main

if __name__ == "__main__":
    main()
