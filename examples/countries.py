"""Group the world's countries by health and wealth, from a workbook to a workbook.

The data for 2007 are Gapminder's (gapminder.org, CC BY 4.0), from the copy that comes with plotly.
Writing the input needs openpyxl. Run `julei login URL` first.
"""

import plotly.data

import julei

countries = plotly.data.gapminder(year=2007)[["country", "continent", "lifeExp", "gdpPercap"]]
countries.columns = ["country", "continent", "life_expectancy", "income"]
countries.to_excel("countries.xlsx", index=False)

# Incomes span a factor of 200, so take logarithms. Years and dollars then need a common scale.
# With several values of k, the server scores each and keeps the best.
job = julei.Client().run("countries.xlsx", "kmeans", k=range(2, 9), transform="log", standardize="zscore")
print(f"{job.result['k']} clusters, with a silhouette of {job.result['silhouette']:.2f}")

for cluster in job.clusters(typical=3):
    years, income = cluster["profile"]["life_expectancy"], cluster["profile"]["income"]
    print(f"{cluster['size']} like {', '.join(cluster['typical'])}: {years:.0f} years, ${income:,.0f}")

# The continents were not clustered. How well do they agree?
print(job.table().groupby("cluster")["continent"].value_counts().unstack(fill_value=0))

job.save("clusters.xlsx")
job.plot("sweep", "sweep.png")
job.plot("scatter", "scatter.png")
