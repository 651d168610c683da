/*
description: One row for each index and sector. Changes are weighted, among the members that have one.
key: [index_key, sector]
columns:
  member_count: The number of members in the sector, weighed or not.
  weight: The sector's fraction of the index at the newest close.
  change_1d: The weighted mean of the members' price changes over one session, as a fraction, each in its own currency.
  change_5d: >-
    The weighted mean of the members' price changes over five sessions, as a fraction, each in its own currency.
  change_ytd: >-
    The mean, by newest weight, of the members' price changes since last year's end, as a fraction, each in its own
    currency.
  value_score: The unweighted mean of the members' value scores, which compare within the sector if it has 3 values.
  momentum_score: The unweighted mean of the members' momentum scores.
  sentiment_score: The unweighted mean of the members' sentiment scores.
  composite_score: The unweighted mean of the members' composite scores.
  quality_score: The unweighted mean of the members' quality scores, which compare within the sector if it has 3 values.
*/
select
    c.index_key,
    c.sector,
    count(*) as member_count,
    coalesce(sum(c.weight), 0) as weight,
    sum(c.weight * c.change_1d) / sum(case when c.change_1d is not null then c.weight end) as change_1d,
    sum(c.weight * c.change_5d) / sum(case when c.change_5d is not null then c.weight end) as change_5d,
    sum(c.weight * c.change_ytd) / sum(case when c.change_ytd is not null then c.weight end) as change_ytd,
    avg(c.value_score) as value_score,
    avg(c.momentum_score) as momentum_score,
    avg(c.sentiment_score) as sentiment_score,
    avg(c.composite_score) as composite_score,
    avg(c.quality_score) as quality_score
from marts.constituent_screener as c
group by c.index_key, c.sector
