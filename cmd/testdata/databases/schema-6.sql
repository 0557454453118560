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
    last bigint DEFAULT 0 NOT NULL,
    freed bigint DEFAULT 0 NOT NULL,
    written bigint DEFAULT 0 NOT NULL,
    updated bigint DEFAULT 0 NOT NULL,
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
INSERT INTO files VALUES ('witness', '\x9330af882e29bbe2a39c9a94c895136a60e2d5aa6be8ccdff5b55eaf', 1798751243131);
INSERT INTO history VALUES (1, 0);
INSERT INTO history VALUES (2, 5096655522378877825);
INSERT INTO history VALUES (3, 8664279616629661658);
INSERT INTO history VALUES (4, 3853116005312059056);
INSERT INTO history VALUES (5, 3856919441339474308);
INSERT INTO history VALUES (6, 6322326684566107263);
INSERT INTO history VALUES (7, 3594439038820960288);
INSERT INTO history VALUES (8, 3421195114272246297);
INSERT INTO history VALUES (9, 9062876112850735189);
INSERT INTO history VALUES (10, 6450111626148732081);
INSERT INTO history VALUES (11, 1633279650375712412);
INSERT INTO history VALUES (12, 305230453830458608);
INSERT INTO history VALUES (13, 5586633826082538825);
INSERT INTO history VALUES (14, 3029319187167692943);
INSERT INTO history VALUES (15, 8656268266336134042);
INSERT INTO history VALUES (16, 8884096542312312929);
INSERT INTO history VALUES (17, 2257108633094656114);
INSERT INTO history VALUES (18, 8385708449986759309);
INSERT INTO history VALUES (19, 9204093223556182260);
INSERT INTO history VALUES (20, 7483831434835560430);
INSERT INTO history VALUES (21, 1357199086152092071);
INSERT INTO history VALUES (22, 1831197976013419067);
INSERT INTO history VALUES (23, 7542185878269281841);
INSERT INTO history VALUES (24, 3458778598789297781);
INSERT INTO history VALUES (25, 1101269252373466569);
INSERT INTO hostnames VALUES ('acme.localhost', 'acme', 'shop', true, 's67s6ch5z5aa4lsomxjze3rkbn', false, 19);
INSERT INTO hostnames VALUES ('xn--bcher-kva.example', 'acme', 'shop', false, 'xdu72vjlptossmo2srmtgngm5t', false, 20);
INSERT INTO hostnames VALUES ('removed.localhost', 'acme', 'shop', false, '25uxomsdvcr5lqgrlchbxwkuzv', true, 22);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x63656e74757279', 'true', 4952351175048);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x636f756e74', '41', 0);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x65787069726564', '1', 1798751174909);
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
INSERT INTO rejected VALUES (1113220930210289798, 2, 1798751173796, '', '127.0.0.1:46807 answered 422 Unprocessable Entity. It said: no such  [2Jitem', '\x7b226974656d223a22626164227d');
INSERT INTO routing VALUES (25);
INSERT INTO secrets VALUES ('default', '', 'API', '\x8c73509d7f6439a0f4ee67a316f38246701c410baddee0520128a4631205ba55935d21029b8853456b1f3feed0ea1e60cc73', 1798751173726);
INSERT INTO secrets VALUES ('acme', '', 'WIDE', '\xe4d70604ce5a4a0856943d2d6b4ad4db4445638898d5f9859c254e0d44430ba0489bd4', 1798751174806);
INSERT INTO secrets VALUES ('acme', '', 'NARROW', '\x18ae7b4089b7ae0ebde26f88c2ffac38f936313998490fbae066955cdc35250d9b27408061', 1798751174840);
INSERT INTO secrets VALUES ('acme', 'shop/_tcp', 'NARROW', '\x0020b54b25e7427e2a0d9b3dc028797239411244d73551cbb82d364bdcfc8d9767f98d', 1798751174875);
INSERT INTO segments VALUES (3209890548024765651, 1, 1, 1798751173790, 79, '\x7b226974656d223a22746561227d0a');
INSERT INTO segments VALUES (3209890548024765651, 2, 1, 1798751173796, 158, '\x7b226974656d223a22626164227d0a');
INSERT INTO segments VALUES (3209890548024765651, 3, 1, 1798751173902, 241, '\x7b226974656d223a226772c3b6c39f65227d0a');
INSERT INTO segments VALUES (3209890548024765651, 4, 1, 1798751173903, 320, '\x7b226974656d223a226a616d227d0a');
INSERT INTO sinks VALUES (1113220930210289798, 'default', 'shop/_tcp', 'api', 'orders', 4, 0, true, 0, '', '', 2, 2, 1, 0, 154, '', '{"name":"api","stream":"orders","kind":"http","url":"http://","batch":500,"timeout":30000000000,"secrets":{"url":"API"},"format":"lines"}');
INSERT INTO stacks VALUES ('default', 'shop/_tcp', 1, true, 1798751173781, 3);
INSERT INTO stacks VALUES ('acme', 'retired', 1, false, 1798751174596, 18);
INSERT INTO stacks VALUES ('acme', 'shop/_tcp', 2, true, 1798751174543, 17);
INSERT INTO stacks VALUES ('zeta', 'retired', 1, true, 1798751174442, 15);
INSERT INTO stacks VALUES ('zeta', 'shop/_tcp', 1, true, 1798751174442, 15);
INSERT INTO stacks VALUES ('', '_sys/boot', 1, true, 1798751174498, 16);
INSERT INTO streams VALUES (3209890548024765651, 'default', 'orders', 'pjwwkaoszwcdxqep', 16532, 0, 4, 0, 320, 1798751173903, '', 0);
INSERT INTO tenants VALUES ('default', false, 0, '', 0, 0, 0, 1, 0);
INSERT INTO tenants VALUES ('acme', false, 0, '', 10, 50, 7, 6, 0);
INSERT INTO tenants VALUES ('zeta', true, 402, 'payment_required', 0, 0, 0, 8, 0);
INSERT INTO tokens VALUES ('7l6xen6upe', 'acme', '\xc5006f72f18e0985517a1ee7d2e87874acee95f8b1bfbe204db53112da2bf2fb', 1798751174243, '', '', 0);
INSERT INTO usage_totals VALUES ('default', 1798750800, 'shop/_tcp', 7, 301, 0, 0, 64, 48, 1, 392);
INSERT INTO usage_writers VALUES ('NJWXK6OFKMIHZNNJYX2IWRGHFM', 0, 1798751175);
INSERT INTO versions VALUES ('default', 'shop/_tcp', 1, '48abcb51d7c53273394e1f613d40cf1d2c4c4af14e37cd8cb0f660d783de00ed', 1, 1798751173781, '[{"path":"shop.txcl","text":"U0NPUEUgMTAwClJVTEUgc3RvcmUgV0hFTiBleGlzdHMgQGNsaWVudC5qc29uCiAgV0lUSCBzdHJlYW0gPSAib3JkZXJzIiwgdmFsdWUgPSBAY2xpZW50Lmpzb24gRVhFQyAidHhjbzovL3N0cmVhbS9hcHBlbmQiCiAgRU1JVCAub2sgPSB0cnVlClNJTksgYXBpIFdJVEggc3RyZWFtID0gIm9yZGVycyIsIGZvcm1hdCA9ICJsaW5lcyIsIHNlY3JldHMudXJsLnNlY3JldCA9ICJBUEkiIEVYRUMgImh0dHA6Ly8i"}]', 1);
INSERT INTO versions VALUES ('acme', 'retired', 1, 'ba00282cbecd932e3e82d74cc07602109014ca8bdbdc96b349fe6a1757dc1703', 1, 1798751174291, '[{"path":"100/say.txcl","text":"77u/IyBHcsO2w59lDQpFTUlUIC5yZXRpcmVkID0gdHJ1ZQ0K"}]', 0);
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 1, '5ce20ea991d7f9e238c7c1d76248beff1da346a89113d193ee821f2358b6f565', 3, 1798751174292, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAx"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]', 0);
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 2, '6312385b985ba008f270ec17a4ab37cc8de059e6d905bbffe6e811ee57c94545', 3, 1798751174348, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAy"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]', 0);
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 3, 'd072147bc9d660d1526b90aaf05018d4917bb58d7a76cd3253b19835408b42e2', 3, 1798751174394, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAz"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]', 0);
INSERT INTO versions VALUES ('zeta', 'retired', 1, 'ba00282cbecd932e3e82d74cc07602109014ca8bdbdc96b349fe6a1757dc1703', 1, 1798751174442, '[{"path":"100/say.txcl","text":"77u/IyBHcsO2w59lDQpFTUlUIC5yZXRpcmVkID0gdHJ1ZQ0K"}]', 0);
INSERT INTO versions VALUES ('zeta', 'shop/_tcp', 1, 'd072147bc9d660d1526b90aaf05018d4917bb58d7a76cd3253b19835408b42e2', 3, 1798751174442, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAz"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]', 0);
INSERT INTO versions VALUES ('', '_sys/boot', 1, 'a86e2022b0ffabc0dc6a86a11b7f79a584326fa7055783d58d1a8b93a2a0f096', 1, 1798751174498, '[{"path":"100/closed.txcl","text":"V0hFTiBAdGNwLmxpc3RlbmVyID09ICJkZWZhdWx0IiBFTUlUIEByb3V0ZS50ZW5hbnQgPSAiemV0YSIsIEByb3V0ZS5zdGFjayA9ICJzaG9wL190Y3Ai"}]', 0);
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
