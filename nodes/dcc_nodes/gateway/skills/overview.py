from dcc_nodes.gateway.overview import brief as brief


class Overview:
    def __init__(self, *_: object) -> None:
        self.methods: dict = {}  # type: ignore[type-arg]
