"""Which mailboxes, destinations and keys exist. The config file, directories and the API all change it the same way."""
