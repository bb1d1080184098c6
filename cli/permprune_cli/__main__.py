from permprune_cli.main import app

app(prog_name="permprune")
