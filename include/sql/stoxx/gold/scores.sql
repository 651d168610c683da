/*
description: >
  One row for each score that a member has: the mean of its z-scores, how many there were, and its dense rank in
  the index, where 1 is best. The composite is the mean of the value, momentum and sentiment scores present.
key: [index_key, symbol, date, score]
columns:
  score: "Which score it is: value, momentum, sentiment, quality or composite."
  points: The mean of the score's z-scores or, for the composite, of its scores. Higher is better.
  part_count: How many z-scores or, for the composite, scores are in that mean.
  rank: The dense rank of `points` in the index on this date, where 1 is best.
checks:
  - not_null: [points]
*/
with means as (
    select
        index_key,
        symbol,
        date,
        score,
        avg(z_score) as points,
        count(*) as part_count
    from gold.score_parts
    where z_score is not null
    group by index_key, symbol, date, score
),

all_scores as (
    select
        index_key,
        symbol,
        date,
        score,
        points,
        part_count
    from means
    union all
    select
        index_key,
        symbol,
        date,
        'composite' as score,
        avg(points) as points,
        count(*) as part_count
    from means
    where score in ('value', 'momentum', 'sentiment')
    group by index_key, symbol, date
)

select
    index_key,
    symbol,
    date,
    score,
    points,
    part_count,
    -- Equal scores can differ in their last digit, and must still tie.
    dense_rank() over (partition by index_key, date, score order by floor(points * 1e10 + 0.5) desc) as rank
from all_scores
