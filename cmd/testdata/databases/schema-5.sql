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
CREATE TABLE kv (
    tenant text NOT NULL COLLATE pg_catalog."C",
    namespace bytea NOT NULL,
    name bytea NOT NULL,
    value text NOT NULL COLLATE pg_catalog."C",
    expires bigint NOT NULL
);
CREATE TABLE kv_sizes (
    tenant text NOT NULL COLLATE pg_catalog."C",
    bytes bigint DEFAULT 0 NOT NULL
);
CREATE TABLE migrations (
    version integer NOT NULL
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
CREATE TABLE stacks (
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    active boolean NOT NULL,
    updated bigint NOT NULL,
    revision bigint NOT NULL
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
    files text NOT NULL COLLATE pg_catalog."C"
);
INSERT INTO files VALUES ('witness', '\xc09d8628f001fb51dd73d6dbb1d199a484e35b3cff2f3fcc72baa2ec', 1798714107581);
INSERT INTO history VALUES (1, 0);
INSERT INTO history VALUES (2, 2398284558826979913);
INSERT INTO history VALUES (3, 3979598211802369119);
INSERT INTO history VALUES (4, 4335224792524742041);
INSERT INTO history VALUES (5, 5764663932936089086);
INSERT INTO history VALUES (6, 6877433237495107554);
INSERT INTO history VALUES (7, 4732769080577392677);
INSERT INTO history VALUES (8, 5114769882316180608);
INSERT INTO history VALUES (9, 4762838066595188946);
INSERT INTO history VALUES (10, 5597301192029548814);
INSERT INTO history VALUES (11, 1113717399757986583);
INSERT INTO history VALUES (12, 1985084183496001798);
INSERT INTO history VALUES (13, 2674250310128563022);
INSERT INTO history VALUES (14, 7822508967301653559);
INSERT INTO history VALUES (15, 858692488408848266);
INSERT INTO history VALUES (16, 4700641313756440515);
INSERT INTO history VALUES (17, 6332119994860011581);
INSERT INTO history VALUES (18, 2735787502004492405);
INSERT INTO history VALUES (19, 5905665654854424543);
INSERT INTO history VALUES (20, 4892749236513269657);
INSERT INTO history VALUES (21, 291219903315571595);
INSERT INTO history VALUES (22, 2620550933672843778);
INSERT INTO hostnames VALUES ('acme.localhost', 'acme', 'shop', true, 'y4rfxeilzepv5wmpsxsrnxa7sr', false, 16);
INSERT INTO hostnames VALUES ('xn--bcher-kva.example', 'acme', 'shop', false, 'aavmkqqwmhj6dellwxai7e5s5n', false, 17);
INSERT INTO hostnames VALUES ('removed.localhost', 'acme', 'shop', false, 'ml7mdxlhjl6wobkvbc6rn4adge', true, 19);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x65787069726564', '1', 1798521657479);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x636f756e74', '41', 0);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x6772c3b6c39f65', '{"list":[1.5,null,"é"]}', 0);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x63656e74757279', 'true', 4952121657559);
INSERT INTO kv VALUES ('zeta', '\x73686f702f5f746370', '\x636f756e74', '7', 0);
INSERT INTO kv_sizes VALUES ('acme', 221);
INSERT INTO kv_sizes VALUES ('zeta', 47);
INSERT INTO migrations VALUES (1);
INSERT INTO migrations VALUES (2);
INSERT INTO migrations VALUES (3);
INSERT INTO migrations VALUES (4);
INSERT INTO migrations VALUES (5);
INSERT INTO routing VALUES (22);
INSERT INTO secrets VALUES ('acme', '', 'WIDE', '\xe48d8f4ec7600d79200103f25dcf451855110b4dc2f671a34ebcde13e9455a4b86a4f0', 1798521657359);
INSERT INTO secrets VALUES ('acme', '', 'NARROW', '\xf1eafaf7500cf0d13ffc2989e98e3eacea4c4ace3d42db6be5ae4f48026c87c63ac83873c3', 1798521657398);
INSERT INTO secrets VALUES ('acme', 'shop/_tcp', 'NARROW', '\xa734664070d411786bb32c14d7f7e66ed6f9c7e95822f2f976adea99e8dd10ddc7b8aa', 1798521657432);
INSERT INTO stacks VALUES ('acme', 'retired', 1, false, 1798521657201, 15);
INSERT INTO stacks VALUES ('acme', 'shop/_tcp', 2, true, 1798521657174, 14);
INSERT INTO stacks VALUES ('zeta', 'retired', 1, true, 1798521657114, 12);
INSERT INTO stacks VALUES ('zeta', 'shop/_tcp', 1, true, 1798521657114, 12);
INSERT INTO stacks VALUES ('', '_sys/boot', 1, true, 1798521657142, 13);
INSERT INTO tenants VALUES ('default', false, 0, '', 0, 0, 0, 1, 0);
INSERT INTO tenants VALUES ('acme', false, 0, '', 10, 50, 7, 3, 0);
INSERT INTO tenants VALUES ('zeta', true, 402, 'payment_required', 0, 0, 0, 5, 0);
INSERT INTO tokens VALUES ('75oltqzctf', 'acme', '\x76c9aa25bb3e6f0187fbe193aa1fcdba61133b23e1fd7974f91d396d13e5ccad', 1798521656967, '', '', 0);
INSERT INTO versions VALUES ('acme', 'retired', 1, 'ba00282cbecd932e3e82d74cc07602109014ca8bdbdc96b349fe6a1757dc1703', 1, 1798521657000, '[{"path":"100/say.txcl","text":"77u/IyBHcsO2w59lDQpFTUlUIC5yZXRpcmVkID0gdHJ1ZQ0K"}]');
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 1, '5ce20ea991d7f9e238c7c1d76248beff1da346a89113d193ee821f2358b6f565', 3, 1798521657001, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAx"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]');
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 2, '6312385b985ba008f270ec17a4ab37cc8de059e6d905bbffe6e811ee57c94545', 3, 1798521657044, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAy"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]');
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 3, 'd072147bc9d660d1526b90aaf05018d4917bb58d7a76cd3253b19835408b42e2', 3, 1798521657084, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAz"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]');
INSERT INTO versions VALUES ('zeta', 'retired', 1, 'ba00282cbecd932e3e82d74cc07602109014ca8bdbdc96b349fe6a1757dc1703', 1, 1798521657114, '[{"path":"100/say.txcl","text":"77u/IyBHcsO2w59lDQpFTUlUIC5yZXRpcmVkID0gdHJ1ZQ0K"}]');
INSERT INTO versions VALUES ('zeta', 'shop/_tcp', 1, 'd072147bc9d660d1526b90aaf05018d4917bb58d7a76cd3253b19835408b42e2', 3, 1798521657114, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAz"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]');
INSERT INTO versions VALUES ('', '_sys/boot', 1, 'a86e2022b0ffabc0dc6a86a11b7f79a584326fa7055783d58d1a8b93a2a0f096', 1, 1798521657142, '[{"path":"100/closed.txcl","text":"V0hFTiBAdGNwLmxpc3RlbmVyID09ICJkZWZhdWx0IiBFTUlUIEByb3V0ZS50ZW5hbnQgPSAiemV0YSIsIEByb3V0ZS5zdGFjayA9ICJzaG9wL190Y3Ai"}]');
ALTER TABLE ONLY files
    ADD CONSTRAINT files_pkey PRIMARY KEY (name);
ALTER TABLE ONLY history
    ADD CONSTRAINT history_pkey PRIMARY KEY (revision);
ALTER TABLE ONLY hostnames
    ADD CONSTRAINT hostnames_pkey PRIMARY KEY (name, tenant);
ALTER TABLE ONLY kv
    ADD CONSTRAINT kv_pkey PRIMARY KEY (tenant, namespace, name);
ALTER TABLE ONLY kv_sizes
    ADD CONSTRAINT kv_sizes_pkey PRIMARY KEY (tenant);
ALTER TABLE ONLY migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY removals
    ADD CONSTRAINT removals_pkey PRIMARY KEY (revision, kind, tenant, name);
ALTER TABLE ONLY secrets
    ADD CONSTRAINT secrets_pkey PRIMARY KEY (tenant, stack, name);
ALTER TABLE ONLY stacks
    ADD CONSTRAINT stacks_pkey PRIMARY KEY (tenant, name);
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
ALTER TABLE ONLY stacks
    ADD CONSTRAINT stacks_tenant_name_version_fkey FOREIGN KEY (tenant, name, version) REFERENCES versions(tenant, stack, number);
ALTER TABLE ONLY tokens
    ADD CONSTRAINT tokens_tenant_fkey FOREIGN KEY (tenant) REFERENCES tenants(slug);
