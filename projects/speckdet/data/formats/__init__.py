"""One reader per label format. Each turns files into `Record`s, and opens no pixels."""
