postgres:
  secret:
    engine: postgres
    database: ${DATABASE}
    group: tb_myhotels_a959b3a385a8dea7
    deletion_policy: Retain
    username: tb_myhotels_a959b3a385a8dea7_a
    password: zRgH7ZlYdVDEa7K4NNjJJVokLH2rXD3SYnCGVaLY-6g-Aa1
    rotated_at: "2027-01-02T07:10:13.527432+00:00"
  roles: |
    CREATE ROLE ${GROUP}; COMMENT ON ROLE ${GROUP} IS 'Managed by toolbox-operator.';
    CREATE ROLE ${GROUP}_a; COMMENT ON ROLE ${GROUP}_a IS 'Managed by toolbox-operator.';
    GRANT ${GROUP} TO ${GROUP}_a;
    CREATE ROLE ${GROUP}_b; COMMENT ON ROLE ${GROUP}_b IS 'Managed by toolbox-operator.';
    GRANT ${GROUP} TO ${GROUP}_b;
    GRANT CONNECT ON DATABASE ${DATABASE} TO ${GROUP};
    GRANT SELECT ON TABLE public.guests TO ${GROUP};
    GRANT SELECT ON TABLE public.hotels TO ${GROUP};
    ALTER DEFAULT PRIVILEGES FOR ROLE ${ADMIN} IN SCHEMA public GRANT SELECT ON TABLES TO ${GROUP};
    ALTER ROLE ${GROUP}_a LOGIN PASSWORD 'SCRAM-SHA-256$4096:kRkVkiu6T1fn/ATF7/lj6Q==$XXwqORtw5P6ltpP2y2i+FgcRkuPRDz2P1sSMukf7V68=:D33MQctY3EPmBuFVHtM5fEQv/nse6q4fytiZ6K0aok4=';
    ALTER ROLE ${GROUP}_a SET default_transaction_read_only = on
mysql:
  secret:
    engine: mysql
    database: ${DATABASE}
    group: tb_myhotels_a959b3a385a8dea7
    deletion_policy: Retain
    username: tb_myhotels_a959b3a385a8dea7_a
    password: BoCB71mEaum_7QAAT7N86mcfbemHZQ18qvZ72oR-Tto-Aa1
    rotated_at: "2027-01-02T07:10:16.084443+00:00"
  roles: |
    CREATE USER ${GROUP}@'toolbox-operator.invalid' IDENTIFIED BY 'DlSU8RZK9hwEJji4Q5dfZh_bMA8YFCn2Fm-3AudV-Lg-Aa1' ACCOUNT LOCK;
    CREATE USER ${GROUP}_a@'%' IDENTIFIED BY 'hzFMfSIyePzgjPXI9KypScFKMGcaa-622-5w_Ys7q2M-Aa1' ACCOUNT LOCK;
    CREATE USER ${GROUP}_b@'%' IDENTIFIED BY 'pvXSC3_tVrl4-Za-Tdtn_M1JzM9659aNAWV6fj5yIs0-Aa1' ACCOUNT LOCK;
    GRANT SELECT ON `${DATABASE_PATTERN}`.* TO ${GROUP}_a@'%';
    GRANT SELECT ON `${DATABASE_PATTERN}`.* TO ${GROUP}_b@'%';
    ALTER USER ${GROUP}_a@'%' IDENTIFIED BY 'BoCB71mEaum_7QAAT7N86mcfbemHZQ18qvZ72oR-Tto-Aa1' ACCOUNT UNLOCK
