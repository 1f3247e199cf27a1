"""What both kinds of `Clusters` share."""


class RoundByRound:
    """Every round is a trip to the device, so the planner makes each as wide as it can."""

    scan_cost = 0

    def run_short_rounds(self, plan: object) -> None:
        pass
