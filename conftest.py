pytest_plugins = ["dlconform._pytest.plugin"]
