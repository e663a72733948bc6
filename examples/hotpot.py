"""The restaurant holds the label, so it is the guest. It listens for the other shops."""

import argparse

import numpy as np

import vfl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--listen", default="9000", metavar="[HOST:]PORT")
parser.add_argument("--partners", type=int, default=1, help="2 if the gym joins")
options = parser.parse_args()

diners = vfl.read_table("hotpot.csv", ["phone"])
model = vfl.VerticalLogisticRegression(holdout=0.25)

with vfl.listen(options.listen, partners=options.partners) as link:
    print(f"Give each partner: --connect {link.address} --code {link.code or 'YOURS'}", flush=True)
    model.fit(diners, "returned", ids="phone", link=link, out="hotpot", overwrite=True)
    chances = model.predict_proba(diners, ids="phone", link=link)[:, 1]

metrics = model.record_.holdout.metrics
print(f"AUC alone {metrics['alone']['auc']:.3f}, together {metrics['together']['auc']:.3f}")
scored = chances[~np.isnan(chances)]  # a diner whom a partner lacks has no score
print(f"Of {len(scored):,} shared diners, {np.sum(scored < 0.2):,} are unlikely to come back.")
print("The report is hotpot/report.html.")
