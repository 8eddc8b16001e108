"""What the names and the columns of a report mean. Only what is shown is explained."""

from collections.abc import Sequence

from fedcsi.report import roles
from fedcsi.report.cells import Table
from fedcsi.report.recovery import RECOVERED_DB
from fedcsi.report.summary import ArmSummary

_ARM = "One model with one method of adapting it; a row in the tables"
_INTERVAL = "± is a 95 % interval over seeds."

#: By a table's key, and then by a column's heading.
_COLUMNS = {
    "quality": {
        "NMSE": "Lower NMSE is better.",
        "SGCS": "Higher SGCS is better.",
        "Gain": "Gain is over the same model, frozen.",
        "NMSE_ER": "NMSE_ER is the mean of the domains' NMSE in dB.",
        "rho": "rho is the cosine similarity of true and decoded channel.",
        "GGAP": "GGAP, the generalisation gap, is the error here less that on training samples.",
    },
    "ues": {"5th percentile": "95 % of the UEs beat the 5th percentile."},
    "source": {
        "Forgetting": "Forgetting is the rise in NMSE on unseen CDL that adapting caused.",
        "OF1": "OF1 and CF1 are F1 scores of the network's classifier of CDL channels, over all "
        "labels and as a mean over categories.",
    },
    "cost": {
        "Uplink": "For one seed. Uplink carries updates, and downlink models.",
        "Feedback": "Feedback is ordinary CSI reports that a method learns from.",
        "Monitoring": "Monitoring is the UEs' scores and alarms, which frozen arms send too.",
    },
    "savings": {
        "Against": "0.50x is half the bits that the reference needs for the same quality, and "
        "2.00x twice as many."
    },
    "size": {"In all": "In all counts the gNB once, and one encoder for each group of UEs."},
    "pretraining": {"GGAP": "GGAP is the NMSE on validation samples less that on training ones."},
    "service": {
        "As served": "As served is what the gNB got, with the fallback codec's reports and lost "
        "ones. Model alone is without either."
    },
    "detection": {
        "Delay": "Delay is the mean time that a UE took to notice an abrupt change.",
        "False alarms": "An alarm among stationary samples is false.",
    },
    "updates": {
        "Promotions": "An adaptation ends in a promotion or, if it leaves the model as it was, in "
        "a rollback. A recall goes back to an archived model."
    },
    "recovery": {
        "First visit": "First visit is the time from a change to a new domain until the model "
        f"alone is within {RECOVERED_DB:g} dB of where it ends there, so an arm that learns "
        "nothing needs none.",
        "Return": f"Return is the time to come back within {RECOVERED_DB:g} dB of where the first "
        "visit ended.",
        "Forgetting": "Forgetting is how much worse the final model is on a domain than when the "
        "UEs left it.",
    },
}


def names(arms: Sequence[ArmSummary]) -> dict[str, str]:
    """Return a line for each known model, method and control that the report names."""
    found = {"Arm": _ARM}
    for arm in arms:
        parts = [
            (roles.MODELS, arm.model.partition("+")[0]),
            (roles.METHODS, arm.method),
            (roles.CONTROLS, arm.control),
        ]
        shown = f"{arm.model} {arm.arm}"
        found |= {name: known[name] for known, name in parts if name in known and name in shown}
    return found


def lacking_gain(arms: Sequence[tuple[str, str, bool]]) -> list[str]:
    """Explain the gaps among gains, from each arm's name, its method and whether it has one."""
    alone = dict.fromkeys(name for name, method, has in arms if method != roles.FROZEN and not has)
    text = f"No gain is given for {', '.join(alone)}: no frozen arm has the same model and payload."
    return [text] if alone and any(has for *_, has in arms) else []


def legend(key: str, table: Table) -> list[str]:
    """Return a sentence for each column of `table` that needs one."""
    headings = {column.heading for column in table.columns}
    found = [text for heading, text in _COLUMNS.get(key, {}).items() if heading in headings]
    # Quality comes first, and has intervals whenever any table has.
    noisy = key == "quality" and any("±" in cell for c in table.columns for cell in c.cells)
    return found + [_INTERVAL] * noisy
