"""CmdStan, its compiler, and the cache of compiled programs."""
