"""The commands' flags. Each module but `shared` lists its commands in `COMMANDS`."""
