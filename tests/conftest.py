pytest_plugins = ["tests.support.server", "tests.support.postgres", "tests.support.mysql"]
