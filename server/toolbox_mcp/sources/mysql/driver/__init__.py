"""One connection to MySQL or MariaDB, built on the packet reader of asyncmy."""
