from lineo.cli import main

main(prog_name="lineo")
