import matplotlib
import matplotlib.pyplot as plt

matplotlib.use("Agg")
plt.rcParams["figure.figsize"] = (2, 2)

plt.plot([1, 2])
plt.savefig("saved.png")
plt.show()

plt.plot([2, 1])
plt.show()
plt.show()

plt.bar(["a"], [1])
