/*
description: >
  One row for each fiscal quarter, from the date it became known, and another if a later snapshot revises it.
  It is the newest until the day before next_date. Ratios are fractions, not percents.
key: [symbol, known_date]
columns:
  known_date: The day of the first snapshot with these figures.
  next_date: The known_date of the symbol's next row. 9999-12-31 for the last.
  debt_to_equity: Debt / equity, as a fraction. Negative where equity is.
  mean_risk: The mean of those of the five governance risks that are given, from 1 (low) to 10 (high).
*/
with snapshots as (
    select
        symbol,
        date,
        most_recent_quarter as quarter_end,
        financial_currency,
        gross_margins as gross_margin,
        operating_margins as operating_margin,
        return_on_equity,
        revenue_growth,
        earnings_growth,
        debt_to_equity / 100 as debt_to_equity,
        current_ratio,
        free_cashflow,
        (
            coalesce(overall_risk, 0) + coalesce(audit_risk, 0) + coalesce(board_risk, 0)
            + coalesce(compensation_risk, 0) + coalesce(share_holder_rights_risk, 0)
        ) / nullif(
            case when overall_risk is null then 0 else 1 end
            + case when audit_risk is null then 0 else 1 end
            + case when board_risk is null then 0 else 1 end
            + case when compensation_risk is null then 0 else 1 end
            + case when share_holder_rights_risk is null then 0 else 1 end,
            0
        ) as mean_risk
    from silver.snapshots
),

-- A snapshot repeats the one before if that is also the last one with the same figures.
revisions as (
    select *
    from snapshots
    where coalesce(
            gross_margin, operating_margin, return_on_equity, revenue_growth, earnings_growth,
            debt_to_equity, current_ratio, free_cashflow, mean_risk
        ) is not null
    qualify coalesce(lag(date) over (partition by symbol order by date), date '1900-01-01') <> coalesce(
            lag(date) over (
                partition by
                    symbol, quarter_end, financial_currency, gross_margin, operating_margin, return_on_equity,
                    revenue_growth, earnings_growth, debt_to_equity, current_ratio, free_cashflow, mean_risk
                order by date
            ),
            date '9999-12-31'
        )
)

select
    symbol,
    quarter_end,
    date as known_date,
    coalesce(lead(date) over (partition by symbol order by date), date '9999-12-31') as next_date,
    financial_currency,
    gross_margin,
    operating_margin,
    return_on_equity,
    revenue_growth,
    earnings_growth,
    debt_to_equity,
    current_ratio,
    free_cashflow,
    mean_risk
from revisions
