"""The options that say what may change."""

from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from elbowroom._cli.flags import SEVERAL, read_array
from elbowroom._cli.terminal import note

Several = Annotated[list[str] | None, SEVERAL]


@Parameter(name="*", group=Group("What may change", sort_key=0))
@dataclass(frozen=True)
class FeatureOptions:
    features: str | None = None
    """auto reads steps and one-hot groups from the data. Or a TOML file of rules, which flags add to."""
    frozen: Several = None
    """Features that keep their values: names, indices from 0, or a .npy mask."""
    step: Several = None
    """Move by whole steps: 1/255 for every feature, or children=1 for one. 0 frees a column from its type."""
    unit: Several = None
    """The change that counts as 1, such as income=5000. spread is each column's standard deviation."""
    one_hot: Several = None
    """Groups of 0/1 columns, each as the prefix of their names or as a,b,c."""
    swap: Several = None
    """What a change of category counts as: 1 for all, or job=1 for one. Without it, categories stay."""

    def settings(self, **beside: Any) -> dict[str, Any]:
        """`features`, and the command's `bounds` and `target`, which the file gives unless a flag does."""
        from elbowroom._spec.features import as_features, read_toml

        rules: dict[str, Any] = {}
        if self.features is not None:
            rules = {"auto": True} if self.features == "auto" else read_toml(self.features)
        for name in ("bounds", "target"):
            if (value := rules.pop(name, None)) is not None and name not in beside:
                note([f"This command does not use the {name} in {self.features}."])
            elif value is not None and beside[name] is None:
                beside[name] = value
        if self.frozen:
            mask = len(self.frozen) == 1 and self.frozen[0].endswith(".npy") and "frozen" not in rules
            rules["frozen"] = (
                read_array("--frozen", self.frozen[0]) if mask else [*_listed(rules, "frozen"), *self.frozen]
            )
        if self.one_hot:
            groups = [group.split(",") if "," in group else group for group in self.one_hot]
            named = isinstance(rules.get("one_hot"), dict)
            rules["one_hot"] = (
                rules["one_hot"] | dict(zip(self.one_hot, groups, strict=True))
                if named
                else [*_listed(rules, "one_hot"), *groups]
            )
        for name in ("step", "unit", "swap"):
            if words := getattr(self, name):
                sizes = rules.get(name, {})
                pairs = (word.rpartition("=") for word in words)
                rules[name] = (sizes if isinstance(sizes, dict) else {"*": sizes}) | {
                    key or "*": size for key, _, size in pairs
                }
        return {"features": as_features(rules) if rules or self.features else None, **beside}


def _listed(rules: dict[str, Any], name: str) -> list[Any]:
    return value if isinstance(value := rules.get(name, []), list) else [value]
