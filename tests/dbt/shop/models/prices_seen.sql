{{ config(materialized='incremental', unique_key='price') }}
select distinct price from {{ ref('items') }}
