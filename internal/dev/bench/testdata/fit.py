from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

x, y = make_classification(2000, 20, random_state=1)
print("fits" if RandomForestClassifier(50, random_state=1).fit(x, y).score(x, y) > 0.9 else "no")
