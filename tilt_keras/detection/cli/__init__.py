"""The `roiattn` command, one file per subcommand."""
