# yaml-language-server: $schema=../../../../schemas/test.json
a score is the mean of its parts, and the composite leaves quality out:
  given:
    gold.score_parts:
      - {symbol: A, score: value, z_score: 1}
      - {symbol: A, score: value, z_score: 0}
      - {symbol: A, score: value, z_score: null}
      - {symbol: A, score: momentum, z_score: -1.5}
      - {symbol: A, score: quality, z_score: 3}
  expect:
    - {score: value, points: 0.5, part_count: 2}
    - {score: momentum, points: -1.5, part_count: 1}
    - {score: quality, points: 3, part_count: 1}
    - {score: composite, points: -0.5, part_count: 2}

scores that differ only in their last digit tie:
  given:
    gold.score_parts:
      - {symbol: A, score: quality, z_score: 0.3}
      - {symbol: B, score: quality, z_score: 0.30000000000000004}
      - {symbol: C, score: quality, z_score: 0.2}
  expect:
    - {symbol: A, rank: 1}
    - {symbol: B, rank: 1}
    - {symbol: C, rank: 2}
