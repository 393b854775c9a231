"""Train a classifier of movements on a smart watch's traces, and save it with its test rows and some noise.

    pip install pyts
    python examples/motion_sensor.py

The data is BasicMotions, from the UEA archive (Bagnall et al. 2018): ten seconds of an accelerometer and a
gyroscope, with three axes each, during standing, walking, running and badminton.
"""

import joblib
import numpy as np
from pyts.datasets import load_basic_motions
from sklearn.ensemble import RandomForestClassifier

train, test, train_labels, test_labels = load_basic_motions(return_X_y=True)
model = RandomForestClassifier(random_state=0).fit(train.reshape(len(train), -1), train_labels)
joblib.dump(model, "watch.joblib")
np.savez("motions.npz", x=test, y=test_labels)

# A wearer who stands still records tremor and the sensors' own noise.
still = train[train_labels == "Standing"]
np.save("still.npy", still - still.mean(axis=2, keepdims=True))
