"""Lints untidy migrations of a PostgreSQL database, and repairs some of them."""

import sqlfluff
from inputs import print_digest, rng

FIELDS = ["speed", "altitude", "heading", "fuel", "payload", "delay"]


def migration(number: int) -> str:
    first, second = rng.sample(FIELDS, 2)
    return f"""
CREATE TABLE leg_{number} (flight_id bigint references flights(id), {first} numeric(8,2) NOT NULL, {second} int);
insert into leg_{number}
Select f.id,avg(s.{first}) , coalesce(min(s.{second}),{rng.randrange(100)}) lowest
  from flights f inner join samples AS s ON s.flight_id=f.id
 where f.origin not in (select code from airports where closed) AND s.taken between f.departed and f.landed
 group by f.id having count(*)>{rng.randrange(10, 50)};
UPDATE flights set grade = CASE when {first} is null then 0 when {first}<{second} THEN 1 else 2 end
from leg_{number} where flight_id = id;
"""


scripts = [migration(number) for number in range(16)]
problems = [sqlfluff.lint(script, dialect="postgres") for script in scripts]
repaired = [sqlfluff.fix(script, dialect="postgres") for script in scripts[:3]]
print_digest([*problems, *repaired])
