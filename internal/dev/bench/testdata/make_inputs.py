"""Writes the benchmark's inputs to the working directory: 39 MB of untidy orders, and a PDF."""

import numpy as np
import pandas as pd
from reportlab.pdfgen.canvas import Canvas

ROWS, CUSTOMERS = 888_000, 5_000
PRODUCTS = ["  Sheet pile", "sheet PILE ", "Bilge pump", "bilge pump ", "Sandbag", ""]
PRICES = [f"${cents / 100:.2f}" for cents in range(100, 90_000, 37)] + ["n/a"] * 50
random = np.random.default_rng(1)
orders = pd.DataFrame(
    {
        "order": random.integers(0, 20 * ROWS, ROWS),
        "customer": random.integers(0, CUSTOMERS, ROWS),
        "day": random.choice(pd.date_range("2020-01-01", periods=1000).strftime("%Y-%m-%d"), ROWS),
        "product": random.choice(PRODUCTS, ROWS),
        "price": random.choice(PRICES, ROWS),
        "count": random.integers(1, 20, ROWS),
    }
)
orders.to_csv("orders.csv", index=False)
regions = random.choice(["north", "east", "south", "west"], CUSTOMERS)
pd.DataFrame({"customer": range(CUSTOMERS), "region": regions}).to_csv("customers.csv", index=False)

pdf = Canvas("report.pdf")
for page in range(1, 4):
    for line in range(1, 46):
        pdf.drawString(60, 800 - 16 * line, f"Page {page}, line {line}: the pump ran all night.")
    pdf.showPage()
pdf.save()
