import io

import matplotlib.pyplot as plt
import pandas as pd

frame = pd.read_csv(io.StringIO("name,value\na,1\nb,2\na,3\n"))
frame.groupby("name")["value"].sum().plot(kind="bar", title="Totals")
plt.savefig(io.BytesIO(), format="png")
plt.close("all")
