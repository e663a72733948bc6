"""PSI as one step of a pandas pipeline: keep the orders of customers whom a partner also has.

    pip install pandas
    python examples/psi_pandas.py

Both parties run here in one process. In use, `ask_partner` would carry the bytes to the partner.
"""

import io

import pandas as pd

import psi

ORDERS = """phone,dish,yuan
13800000001,mutton,88
13800000002,tofu,24
 13800000001 ,noodles,18
02165550003,beef,96
,tofu,24
13800000004,mutton,88
"""
PARTNER_MEMBERS = ["13800000001", "02165550003", "13800000004", "13900000009"]


def shared_with(orders, column, setup, ask_partner):
    """The rows whose ID the partner holds. The partner learns only our number of IDs."""
    ids = psi.IdSet(orders[column])
    client = psi.Client(ids)
    client.finish(ask_partner(client.request(setup)))
    return orders.iloc[ids.all_rows(client.matched())]


def main():
    partner = psi.Server(PARTNER_MEMBERS)
    spending = (
        pd.read_csv(io.StringIO(ORDERS), dtype={"phone": str})  # as text, to keep leading zeros
        .pipe(shared_with, "phone", partner.setup(), partner.respond)
        .assign(phone=lambda rows: rows["phone"].str.strip())
        .groupby("phone")["yuan"]
        .sum()
    )
    print(f"{len(spending)} customers in common, and what they spent here:")
    print(spending.to_string())


if __name__ == "__main__":
    main()
