/*
description: One row for each exchange calendar and day, open or not, with its latest session by then.
key: [calendar, date]
columns:
  session_date: The exchange's latest session on or before this day. Null before its first.
  session_number: The number of sessions in the calendar up to and including this day.
*/
select
    calendar,
    date,
    is_open,
    max(case when is_open then date end) over (partition by calendar order by date) as session_date,
    count(case when is_open then 1 end) over (partition by calendar order by date) as session_number
from bronze.calendar_days
