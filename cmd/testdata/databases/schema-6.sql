CREATE TABLE files (
    name text NOT NULL COLLATE pg_catalog."C",
    sealed bytea NOT NULL,
    updated bigint NOT NULL
);
CREATE TABLE history (
    revision bigint NOT NULL,
    stamp bigint NOT NULL
);
CREATE TABLE hostnames (
    name text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    stack text NOT NULL COLLATE pg_catalog."C",
    verified boolean NOT NULL,
    token text NOT NULL COLLATE pg_catalog."C",
    removed boolean NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE journal (
    id integer NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    writes bytea NOT NULL
);
CREATE TABLE kv (
    tenant text NOT NULL COLLATE pg_catalog."C",
    namespace bytea NOT NULL,
    name bytea NOT NULL,
    value text NOT NULL COLLATE pg_catalog."C",
    expires bigint NOT NULL
);
CREATE TABLE kv_growth (
    tenant text NOT NULL COLLATE pg_catalog."C",
    shard integer NOT NULL,
    bytes bigint NOT NULL
);
CREATE TABLE kv_sizes (
    tenant text NOT NULL COLLATE pg_catalog."C",
    bytes bigint DEFAULT 0 NOT NULL
);
CREATE TABLE leases (
    holder text NOT NULL COLLATE pg_catalog."C",
    expires bigint NOT NULL
);
CREATE TABLE migrations (
    version integer NOT NULL
);
CREATE TABLE rejected (
    sink bigint NOT NULL,
    "position" bigint NOT NULL,
    "time" bigint NOT NULL,
    pass text NOT NULL COLLATE pg_catalog."C",
    answer text NOT NULL COLLATE pg_catalog."C",
    value bytea NOT NULL
);
CREATE TABLE removals (
    revision bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE routing (
    revision bigint NOT NULL
);
CREATE TABLE secrets (
    tenant text NOT NULL COLLATE pg_catalog."C",
    stack text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    sealed bytea NOT NULL,
    updated bigint NOT NULL
);
CREATE TABLE segments (
    stream bigint NOT NULL,
    last bigint NOT NULL,
    count bigint NOT NULL,
    "time" bigint NOT NULL,
    written bigint NOT NULL,
    records bytea NOT NULL
);
CREATE TABLE sinks (
    id bigint NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    stack text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    stream text NOT NULL COLLATE pg_catalog."C",
    revision bigint NOT NULL,
    until bigint DEFAULT 0 NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    skipped bigint DEFAULT 0 NOT NULL,
    holder text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    pass text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    sending bigint DEFAULT 0 NOT NULL,
    rejected bigint DEFAULT 0 NOT NULL,
    retrying bigint DEFAULT 0 NOT NULL,
    rejected_bytes bigint DEFAULT 0 NOT NULL,
    error text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    declared text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE stacks (
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    active boolean NOT NULL,
    updated bigint NOT NULL,
    revision bigint NOT NULL
);
CREATE TABLE streams (
    id bigint NOT NULL,
    tenant text COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    epoch text NOT NULL COLLATE pg_catalog."C",
    home bigint NOT NULL,
    trimmed bigint DEFAULT 0 NOT NULL,
    freed bigint DEFAULT 0 NOT NULL,
    trimmed_time bigint DEFAULT 0 NOT NULL,
    former_epoch text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    former_last bigint DEFAULT 0 NOT NULL
);
CREATE TABLE tenants (
    slug text NOT NULL COLLATE pg_catalog."C",
    suspended boolean DEFAULT false NOT NULL,
    status integer DEFAULT 0 NOT NULL,
    reason text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    rate double precision DEFAULT 0 NOT NULL,
    burst bigint DEFAULT 0 NOT NULL,
    max_conns bigint DEFAULT 0 NOT NULL,
    revision bigint NOT NULL,
    conn_rate double precision DEFAULT 0 NOT NULL
);
CREATE TABLE tokens (
    id text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    hash bytea NOT NULL,
    created bigint NOT NULL,
    label text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    expose text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    expires bigint DEFAULT 0 NOT NULL
);
CREATE TABLE usage_totals (
    tenant text NOT NULL COLLATE pg_catalog."C",
    hour bigint NOT NULL,
    stack text NOT NULL COLLATE pg_catalog."C",
    runs bigint NOT NULL,
    fuel bigint NOT NULL,
    denied bigint NOT NULL,
    denied_fuel bigint NOT NULL,
    bytes_in bigint NOT NULL,
    bytes_out bigint NOT NULL,
    connections bigint NOT NULL,
    cpu_us bigint NOT NULL
);
CREATE TABLE usage_writers (
    id text NOT NULL COLLATE pg_catalog."C",
    batch bigint NOT NULL,
    updated bigint NOT NULL
);
CREATE TABLE versions (
    tenant text NOT NULL COLLATE pg_catalog."C",
    stack text NOT NULL COLLATE pg_catalog."C",
    number integer NOT NULL,
    digest text NOT NULL COLLATE pg_catalog."C",
    rules integer NOT NULL,
    created bigint NOT NULL,
    files text NOT NULL COLLATE pg_catalog."C",
    sinks integer DEFAULT 0 NOT NULL
);
INSERT INTO files VALUES ('witness', '\x375e0ae2958e915550d752f0d5fcdbfd98e29c5cb417822222459dd1', 1798774831025);
INSERT INTO history VALUES (1, 0);
INSERT INTO history VALUES (2, 9131191433672268524);
INSERT INTO history VALUES (3, 2837374378194294536);
INSERT INTO history VALUES (4, 6226674799265121246);
INSERT INTO history VALUES (5, 7084883101534955392);
INSERT INTO history VALUES (6, 8891225486006458887);
INSERT INTO history VALUES (7, 5420503349055956983);
INSERT INTO history VALUES (8, 4084296480244876907);
INSERT INTO history VALUES (9, 639223705366141087);
INSERT INTO history VALUES (10, 2781857161362183823);
INSERT INTO history VALUES (11, 1211760369083155629);
INSERT INTO history VALUES (12, 1709906066708380913);
INSERT INTO history VALUES (13, 9023455127133383116);
INSERT INTO history VALUES (14, 8825866484159477550);
INSERT INTO history VALUES (15, 2125492351489831532);
INSERT INTO history VALUES (16, 7703409957619828496);
INSERT INTO history VALUES (17, 7271502661892957715);
INSERT INTO history VALUES (18, 2009402746079614491);
INSERT INTO history VALUES (19, 241635104437502606);
INSERT INTO history VALUES (20, 557786190012076467);
INSERT INTO history VALUES (21, 8285520415499027584);
INSERT INTO history VALUES (22, 6436377074677770271);
INSERT INTO history VALUES (23, 7566008314081586937);
INSERT INTO history VALUES (24, 307087123099243206);
INSERT INTO history VALUES (25, 5219453769095011868);
INSERT INTO hostnames VALUES ('acme.localhost', 'acme', 'shop', true, 'ctjzlpv4qmo7bcdj72grnip4yy', false, 19);
INSERT INTO hostnames VALUES ('xn--bcher-kva.example', 'acme', 'shop', false, 'avwe4luffw7akdd3mthf7wwov2', false, 20);
INSERT INTO hostnames VALUES ('removed.localhost', 'acme', 'shop', false, 'lj6zksxdh2sm2j7olauxwdnb3p', true, 22);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x63656e74757279', 'true', 4952374793128);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x636f756e74', '41', 0);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x65787069726564', '1', 1798774793084);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x6772c3b6c39f65', '{"list":[1.5,null,"é"]}', 0);
INSERT INTO kv VALUES ('zeta', '\x73686f702f5f746370', '\x636f756e74', '7', 0);
INSERT INTO kv_sizes VALUES ('acme', 221);
INSERT INTO kv_sizes VALUES ('zeta', 47);
INSERT INTO migrations VALUES (1);
INSERT INTO migrations VALUES (2);
INSERT INTO migrations VALUES (3);
INSERT INTO migrations VALUES (4);
INSERT INTO migrations VALUES (5);
INSERT INTO migrations VALUES (6);
INSERT INTO rejected VALUES (820078484432756711, 2, 1798774792692, '', '127.0.0.1:43283 answered 422 Unprocessable Entity. It said: no such  [2Jitem', '\x7b226974656d223a22626164227d');
INSERT INTO routing VALUES (25);
INSERT INTO secrets VALUES ('default', '', 'API', '\x7359fec9c0b80846211b7b279adb5a052096b1273917e2c2f485413bacd824e08e84e0c62412843f7b93e03c25d8ae560ca2', 1798774792664);
INSERT INTO secrets VALUES ('acme', '', 'WIDE', '\xa62873ce77884ec9d4cf1835a4916eff2fb9bace87f989b6b797833a1e05a1323e19d3', 1798774793036);
INSERT INTO secrets VALUES ('acme', '', 'NARROW', '\x73ea42434199bba2231e78c4dce88bbd18a3a1ed5b3e5f279dd9cc6fc24edff9b975759573', 1798774793052);
INSERT INTO secrets VALUES ('acme', 'shop/_tcp', 'NARROW', '\xdbbe65e9783a8ec782d1fc9a870743d1bd57f6ce8e286c3ff46fe7f5cdc56a1e724432', 1798774793067);
INSERT INTO segments VALUES (399855877249735534, 1, 1, 1798774792691, 79, '\x7b226974656d223a22746561227d0a');
INSERT INTO segments VALUES (399855877249735534, 2, 1, 1798774792692, 158, '\x7b226974656d223a22626164227d0a');
INSERT INTO segments VALUES (399855877249735534, 3, 1, 1798774792724, 241, '\x7b226974656d223a226772c3b6c39f65227d0a');
INSERT INTO segments VALUES (399855877249735534, 4, 1, 1798774792724, 320, '\x7b226974656d223a226a616d227d0a');
INSERT INTO sinks VALUES (820078484432756711, 'default', 'shop/_tcp', 'api', 'orders', 4, 0, true, 0, '', '', 2, 2, 1, 0, 154, '', '{"name":"api","stream":"orders","kind":"http","url":"http://","batch":500,"timeout":30000000000,"secrets":{"url":"API"},"format":"lines"}');
INSERT INTO stacks VALUES ('default', 'shop/_tcp', 1, true, 1798774792685, 3);
INSERT INTO stacks VALUES ('acme', 'retired', 1, false, 1798774792959, 18);
INSERT INTO stacks VALUES ('acme', 'shop/_tcp', 2, true, 1798774792942, 17);
INSERT INTO stacks VALUES ('zeta', 'retired', 1, true, 1798774792902, 15);
INSERT INTO stacks VALUES ('zeta', 'shop/_tcp', 1, true, 1798774792903, 15);
INSERT INTO stacks VALUES ('', '_sys/boot', 1, true, 1798774792926, 16);
INSERT INTO streams VALUES (399855877249735534, 'default', 'orders', 'kdetngyk4mhooal7', 16564, 0, 0, 0, '', 0);
INSERT INTO tenants VALUES ('default', false, 0, '', 0, 0, 0, 1, 0);
INSERT INTO tenants VALUES ('acme', false, 0, '', 10, 50, 7, 6, 0);
INSERT INTO tenants VALUES ('zeta', true, 402, 'payment_required', 0, 0, 0, 8, 0);
INSERT INTO tokens VALUES ('i7exrjbfib', 'acme', '\x068aebbbd0552052341ded8e07e49870c7a14dd0aeb9f5d19d17cb3fad94ff15', 1798774792828, '', '', 0);
INSERT INTO versions VALUES ('default', 'shop/_tcp', 1, '48abcb51d7c53273394e1f613d40cf1d2c4c4af14e37cd8cb0f660d783de00ed', 1, 1798774792685, '[{"path":"shop.txcl","text":"U0NPUEUgMTAwClJVTEUgc3RvcmUgV0hFTiBleGlzdHMgQGNsaWVudC5qc29uCiAgV0lUSCBzdHJlYW0gPSAib3JkZXJzIiwgdmFsdWUgPSBAY2xpZW50Lmpzb24gRVhFQyAidHhjbzovL3N0cmVhbS9hcHBlbmQiCiAgRU1JVCAub2sgPSB0cnVlClNJTksgYXBpIFdJVEggc3RyZWFtID0gIm9yZGVycyIsIGZvcm1hdCA9ICJsaW5lcyIsIHNlY3JldHMudXJsLnNlY3JldCA9ICJBUEkiIEVYRUMgImh0dHA6Ly8i"}]', 1);
INSERT INTO versions VALUES ('acme', 'retired', 1, 'ba00282cbecd932e3e82d74cc07602109014ca8bdbdc96b349fe6a1757dc1703', 1, 1798774792844, '[{"path":"100/say.txcl","text":"77u/IyBHcsO2w59lDQpFTUlUIC5yZXRpcmVkID0gdHJ1ZQ0K"}]', 0);
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 1, '5ce20ea991d7f9e238c7c1d76248beff1da346a89113d193ee821f2358b6f565', 3, 1798774792845, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAx"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]', 0);
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 2, '6312385b985ba008f270ec17a4ab37cc8de059e6d905bbffe6e811ee57c94545', 3, 1798774792863, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAy"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]', 0);
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 3, 'd072147bc9d660d1526b90aaf05018d4917bb58d7a76cd3253b19835408b42e2', 3, 1798774792883, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAz"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]', 0);
INSERT INTO versions VALUES ('zeta', 'retired', 1, 'ba00282cbecd932e3e82d74cc07602109014ca8bdbdc96b349fe6a1757dc1703', 1, 1798774792902, '[{"path":"100/say.txcl","text":"77u/IyBHcsO2w59lDQpFTUlUIC5yZXRpcmVkID0gdHJ1ZQ0K"}]', 0);
INSERT INTO versions VALUES ('zeta', 'shop/_tcp', 1, 'd072147bc9d660d1526b90aaf05018d4917bb58d7a76cd3253b19835408b42e2', 3, 1798774792903, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAz"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]', 0);
INSERT INTO versions VALUES ('', '_sys/boot', 1, 'a86e2022b0ffabc0dc6a86a11b7f79a584326fa7055783d58d1a8b93a2a0f096', 1, 1798774792926, '[{"path":"100/closed.txcl","text":"V0hFTiBAdGNwLmxpc3RlbmVyID09ICJkZWZhdWx0IiBFTUlUIEByb3V0ZS50ZW5hbnQgPSAiemV0YSIsIEByb3V0ZS5zdGFjayA9ICJzaG9wL190Y3Ai"}]', 0);
ALTER TABLE ONLY files
    ADD CONSTRAINT files_pkey PRIMARY KEY (name);
ALTER TABLE ONLY history
    ADD CONSTRAINT history_pkey PRIMARY KEY (revision);
ALTER TABLE ONLY hostnames
    ADD CONSTRAINT hostnames_pkey PRIMARY KEY (name, tenant);
ALTER TABLE ONLY journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (id);
ALTER TABLE ONLY kv_growth
    ADD CONSTRAINT kv_growth_pkey PRIMARY KEY (tenant, shard);
ALTER TABLE ONLY kv
    ADD CONSTRAINT kv_pkey PRIMARY KEY (tenant, namespace, name);
ALTER TABLE ONLY kv_sizes
    ADD CONSTRAINT kv_sizes_pkey PRIMARY KEY (tenant);
ALTER TABLE ONLY leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (holder);
ALTER TABLE ONLY migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY rejected
    ADD CONSTRAINT rejected_pkey PRIMARY KEY (sink, "position");
ALTER TABLE ONLY removals
    ADD CONSTRAINT removals_pkey PRIMARY KEY (revision, kind, tenant, name);
ALTER TABLE ONLY secrets
    ADD CONSTRAINT secrets_pkey PRIMARY KEY (tenant, stack, name);
ALTER TABLE ONLY segments
    ADD CONSTRAINT segments_pkey PRIMARY KEY (stream, last);
ALTER TABLE ONLY sinks
    ADD CONSTRAINT sinks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sinks
    ADD CONSTRAINT sinks_tenant_stream_stack_name_key UNIQUE (tenant, stream, stack, name);
ALTER TABLE ONLY stacks
    ADD CONSTRAINT stacks_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (id);
ALTER TABLE ONLY streams
    ADD CONSTRAINT streams_tenant_name_key UNIQUE (tenant, name);
ALTER TABLE ONLY tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (slug);
ALTER TABLE ONLY tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY usage_totals
    ADD CONSTRAINT usage_totals_pkey PRIMARY KEY (tenant, hour, stack);
ALTER TABLE ONLY usage_writers
    ADD CONSTRAINT usage_writers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (tenant, stack, number);
CREATE INDEX hostnames_by_revision ON hostnames USING btree (revision);
CREATE UNIQUE INDEX hostnames_verified_once ON hostnames USING btree (name) WHERE verified;
CREATE INDEX kv_by_expiry ON kv USING btree (expires) WHERE (expires > 0);
CREATE INDEX stacks_by_revision ON stacks USING btree (revision);
CREATE INDEX tenants_by_revision ON tenants USING btree (revision);
CREATE INDEX usage_by_hour ON usage_totals USING btree (hour);
ALTER TABLE ONLY hostnames
    ADD CONSTRAINT hostnames_tenant_fkey FOREIGN KEY (tenant) REFERENCES tenants(slug);
ALTER TABLE ONLY kv_growth
    ADD CONSTRAINT kv_growth_tenant_fkey FOREIGN KEY (tenant) REFERENCES kv_sizes(tenant) ON DELETE CASCADE;
ALTER TABLE ONLY rejected
    ADD CONSTRAINT rejected_sink_fkey FOREIGN KEY (sink) REFERENCES sinks(id) ON DELETE CASCADE;
ALTER TABLE ONLY sinks
    ADD CONSTRAINT sinks_tenant_fkey FOREIGN KEY (tenant) REFERENCES tenants(slug) ON DELETE CASCADE;
ALTER TABLE ONLY stacks
    ADD CONSTRAINT stacks_tenant_name_version_fkey FOREIGN KEY (tenant, name, version) REFERENCES versions(tenant, stack, number);
ALTER TABLE ONLY streams
    ADD CONSTRAINT streams_tenant_fkey FOREIGN KEY (tenant) REFERENCES tenants(slug) ON DELETE SET NULL;
ALTER TABLE ONLY tokens
    ADD CONSTRAINT tokens_tenant_fkey FOREIGN KEY (tenant) REFERENCES tenants(slug);
