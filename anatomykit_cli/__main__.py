from anatomykit_cli import console

console()
