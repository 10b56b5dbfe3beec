import pandas as pd

orders = pd.read_csv("orders.csv", parse_dates=["day"]).drop_duplicates("order").dropna()
orders["product"] = orders["product"].str.strip().str.lower()
orders["total"] = orders["price"].str.lstrip("$").astype(float) * orders["count"]
joined = orders.merge(pd.read_csv("customers.csv"), on="customer")
joined.to_csv("/tmp/clean.csv", index=False)
print(len(joined.groupby(["region", "product"])["total"].sum()), "groups")
