import gc


def run() -> None:
    # A command builds many objects and keeps them to its end, so looking for garbage would take a third of its time.
    gc.disable()
    from blueprint.cli import main

    try:
        main(prog_name="blueprint")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
