pytest_plugins = [
    "tests.support.issuer",
    "tests.support.server",
    "tests.support.postgres",
    "tests.support.mysql",
]
