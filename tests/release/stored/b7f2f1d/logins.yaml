# Both Sources exclude guests.ssn.
postgres:
  secret:
    engine: postgres
    database: ${DATABASE}
    group: tb_myhotels_52aee74b6b895160
    deletion_policy: Retain
    username: tb_myhotels_52aee74b6b895160_a
    password: 08iR9EMWM3f5PbBuCg3lhF9vrp3cfkFCQHl_LjW0oX4-Aa1
    rotated_at: "2027-01-02T07:09:43.839402+00:00"
    enforced: c270385b13a0494dfd4a
    marks: '{"public.guests.ssn": ["${GUESTS_OID}.2"]}'
    withheld: '[{"name": "public.guests.ssn", "reason": "is excluded"}]'
  roles: |
    CREATE ROLE ${GROUP}; COMMENT ON ROLE ${GROUP} IS 'Managed by toolbox-operator.';
    CREATE ROLE ${GROUP}_a; COMMENT ON ROLE ${GROUP}_a IS 'Managed by toolbox-operator.';
    GRANT ${GROUP} TO ${GROUP}_a;
    CREATE ROLE ${GROUP}_b; COMMENT ON ROLE ${GROUP}_b IS 'Managed by toolbox-operator.';
    GRANT ${GROUP} TO ${GROUP}_b;
    GRANT CONNECT ON DATABASE ${DATABASE} TO ${GROUP};
    GRANT SELECT (id) ON TABLE public.guests TO ${GROUP};
    GRANT SELECT ON TABLE public.hotels TO ${GROUP};
    ALTER ROLE ${GROUP}_a SET default_transaction_read_only = on;
    ALTER ROLE ${GROUP}_b SET default_transaction_read_only = on;
    ALTER ROLE ${GROUP}_a LOGIN PASSWORD 'SCRAM-SHA-256$4096:8J1tfg57uuYcnm05J0G6YA==$gdE/Pk5OSzaiJiD3K3itELmblSVTZ+2Gdh8WZ8aLIdw=:sfA8CPR4+HJ3UKXhahtGJIqYzGfEyinByVDHLglKRZ0='
mysql:
  secret:
    engine: mysql
    database: ${DATABASE}
    group: tb_myhotels_52aee74b6b895160
    deletion_policy: Retain
    username: tb_myhotels_52aee74b6b895160_a
    password: BWWmEpnaYivTqKB96bQfUQzBDehr3cRBQcbnovvlkAk-Aa1
    rotated_at: "2027-01-02T07:09:50.488542+00:00"
    enforced: 729ac86bc81343d86ffd
    marks: '{"${DATABASE}.guests.ssn": ["${DATABASE}.guests after id"]}'
    withheld: '[{"name": "${DATABASE}.guests.ssn", "reason": "is excluded"}]'
  roles: |
    CREATE USER ${GROUP}@'toolbox-operator.invalid' IDENTIFIED BY 'CtxQ0rzLudozQ5sgT1p2OlSk-gX8-XDRqsvqjP2rrRc-Aa1' ACCOUNT LOCK;
    CREATE USER ${GROUP}_a@'%' IDENTIFIED BY 'jU84MpEmu21KImwCDo3eJO5tU6SGaEOXckXa1Jjs6fA-Aa1' ACCOUNT LOCK;
    CREATE USER ${GROUP}_b@'%' IDENTIFIED BY 'ar1AxoQ95QiZ9WS3xHhdNOiIXAo9G3Cf_6T_hXJq-Ns-Aa1' ACCOUNT LOCK;
    GRANT SELECT (`id`) ON `${DATABASE}`.`guests` TO ${GROUP}_a@'%';
    GRANT SELECT ON `${DATABASE}`.`hotels` TO ${GROUP}_a@'%';
    GRANT SELECT (`id`) ON `${DATABASE}`.`guests` TO ${GROUP}_b@'%';
    GRANT SELECT ON `${DATABASE}`.`hotels` TO ${GROUP}_b@'%';
    ALTER USER ${GROUP}_a@'%' IDENTIFIED BY 'BWWmEpnaYivTqKB96bQfUQzBDehr3cRBQcbnovvlkAk-Aa1' ACCOUNT UNLOCK
