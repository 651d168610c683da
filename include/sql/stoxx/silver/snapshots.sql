/*
description: >
  One row for each symbol and date with fundamentals, in Yahoo's units and under today's ticker. A file's value beats
  Yahoo's.
key: [symbol, date]
columns:
  symbol: The company's ticker today, as Yahoo writes it.
  gives_yields: >-
    Whether a missing yield can mean no dividend, since Yahoo has the snapshot or its file gives yields that day.
*/
select
    coalesce(changes.symbol, f.symbol, y.symbol) as symbol,
    coalesce(f.date, y.date) as date,
    coalesce(f.long_name, y.long_name) as long_name,
    coalesce(f.short_name, y.short_name) as short_name,
    coalesce(f.sector, y.sector) as sector,
    coalesce(f.industry, y.industry) as industry,
    coalesce(f.country, y.country) as country,
    coalesce(f.currency, y.currency) as currency,
    coalesce(f.financial_currency, y.financial_currency) as financial_currency,
    coalesce(f.current_price, y.current_price) as current_price,
    coalesce(f.market_cap, y.market_cap) as market_cap,
    coalesce(f.shares_outstanding, y.shares_outstanding) as shares_outstanding,
    coalesce(f.float_shares, y.float_shares) as float_shares,
    coalesce(f.forward_pe, y.forward_pe) as forward_pe,
    coalesce(f.price_to_book, y.price_to_book) as price_to_book,
    coalesce(f.enterprise_to_ebitda, y.enterprise_to_ebitda) as enterprise_to_ebitda,
    coalesce(f.dividend_yield, y.dividend_yield) as dividend_yield,
    -- Yahoo leaves the yield out where there is no dividend. So may a file, if it gives any yields at all.
    case
        when y.symbol is not null then true
        when count(f.dividend_yield) over (partition by f._file, coalesce(f.date, y.date)) > 0 then true
        else false
    end as gives_yields,
    coalesce(f.beta, y.beta) as beta,
    coalesce(f.change_52_weeks, y.change_52_weeks) as change_52_weeks,
    coalesce(f.sp_change_52_weeks, y.sp_change_52_weeks) as sp_change_52_weeks,
    coalesce(f.fifty_day_average, y.fifty_day_average) as fifty_day_average,
    coalesce(f.two_hundred_day_average, y.two_hundred_day_average) as two_hundred_day_average,
    coalesce(f.fifty_two_week_high, y.fifty_two_week_high) as fifty_two_week_high,
    coalesce(f.target_median_price, y.target_median_price) as target_median_price,
    coalesce(f.recommendation_mean, y.recommendation_mean) as recommendation_mean,
    coalesce(f.most_recent_quarter, y.most_recent_quarter) as most_recent_quarter,
    coalesce(f.gross_margins, y.gross_margins) as gross_margins,
    coalesce(f.operating_margins, y.operating_margins) as operating_margins,
    coalesce(f.return_on_equity, y.return_on_equity) as return_on_equity,
    coalesce(f.revenue_growth, y.revenue_growth) as revenue_growth,
    coalesce(f.earnings_growth, y.earnings_growth) as earnings_growth,
    coalesce(f.debt_to_equity, y.debt_to_equity) as debt_to_equity,
    coalesce(f.current_ratio, y.current_ratio) as current_ratio,
    coalesce(f.free_cashflow, y.free_cashflow) as free_cashflow,
    coalesce(f.overall_risk, y.overall_risk) as overall_risk,
    coalesce(f.audit_risk, y.audit_risk) as audit_risk,
    coalesce(f.board_risk, y.board_risk) as board_risk,
    coalesce(f.compensation_risk, y.compensation_risk) as compensation_risk,
    coalesce(f.share_holder_rights_risk, y.share_holder_rights_risk) as share_holder_rights_risk
from bronze.file_fundamentals as f
full outer join bronze.yahoo_fundamentals as y on f.symbol = y.symbol and f.date = y.date
left join bronze.ticker_changes as changes
    on coalesce(f.symbol, y.symbol) = changes.old_symbol and coalesce(f.date, y.date) < changes.date
qualify 1 = row_number() over (
        partition by coalesce(changes.symbol, f.symbol, y.symbol), coalesce(f.date, y.date)
        order by changes.date nulls first
    )
