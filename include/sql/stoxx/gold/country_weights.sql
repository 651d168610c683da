/*
description: One row for each index and country, on the index's newest day.
key: [index_key, country]
columns:
  member_count: The number of members from the country, weighed or not.
  weight: The country's fraction of the index at the newest close.
*/
select
    index_key,
    country,
    count(*) as member_count,
    coalesce(sum(weight), 0) as weight
from gold.constituents
group by index_key, country
