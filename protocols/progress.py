"""How a long job tells its user what it is doing."""


class Progress:
    """Silent by default; the command line overrides it. Safe to call from any thread."""

    def start(self, task: str, total: float | None = None) -> None:
        """Begin a task, which ends the one before it."""

    def update(self, done: float, total: float | None = None, detail: str = "") -> None:
        """Say how far the task has come; `total` revises the estimate of its size."""

    def notice(self, text: str) -> None:
        """Tell the user something that should stay on the screen."""


SILENT = Progress()
