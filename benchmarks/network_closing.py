"""How fast brackets close on small ReLU networks for the Wine data, which has 13 features."""

import time
import warnings

import numpy as np
from harness import at_most, timed
from sklearn.datasets import load_wine
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import elbowroom as er
from elbowroom._verify.network import work

work.clock = time.process_time
x, y = load_wine(return_X_y=True)
x = MinMaxScaler().fit_transform(x).clip(0, 1)
er.adversarial_distance(
    MLPClassifier(2, solver="lbfgs", tol=1, random_state=0).fit(x, y), x[:1], certify=True
)  # for the imports
for hidden in [(30,), (16, 16), (10, 10, 10)]:
    with warnings.catch_warnings(action="ignore"):
        model = make_pipeline(StandardScaler(), MLPClassifier(hidden, max_iter=500, random_state=0)).fit(x, y)
    for norm in ("1", "inf"):
        options = {"norm": norm, "bounds": (0, 1), "certify": True, "time_limit": 5}
        result, seconds = timed(lambda m=model, o=options: er.adversarial_distance(m, x[::36], **o))
        label = f"{hidden} hidden units, l{norm}"
        at_most(f"{label}: the widest bracket", np.max(1 - result.lower / result.distance), 0.01)
        at_most(f"{label}: seconds a row, the attack included", seconds / len(result.lower), 0.5)
