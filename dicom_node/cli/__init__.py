"""The command line. Each module holds a group of commands, and imports heavy code only when one runs."""
