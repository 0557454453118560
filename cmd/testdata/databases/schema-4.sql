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
    revision bigint NOT NULL
);
CREATE TABLE tokens (
    id text NOT NULL COLLATE pg_catalog."C",
    tenant text NOT NULL COLLATE pg_catalog."C",
    hash bytea NOT NULL,
    created bigint NOT NULL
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
INSERT INTO files VALUES ('witness', '\x3dad37ccf6a2ff2ac8e65a973b68477a1afad8646e57c3945d7ab2aa', 1798524280411);
INSERT INTO history VALUES (1, 0);
INSERT INTO history VALUES (2, 4417310194309516758);
INSERT INTO history VALUES (3, 2310965335190294602);
INSERT INTO history VALUES (4, 757918731840141427);
INSERT INTO history VALUES (5, 5385123119061005911);
INSERT INTO history VALUES (6, 7691413499781001813);
INSERT INTO history VALUES (7, 8146334110187398150);
INSERT INTO history VALUES (8, 6939101861746902193);
INSERT INTO history VALUES (9, 696590194428514909);
INSERT INTO history VALUES (10, 8376958164449707341);
INSERT INTO history VALUES (11, 4828257238920816189);
INSERT INTO history VALUES (12, 715376867348326779);
INSERT INTO history VALUES (13, 3422020531299103955);
INSERT INTO history VALUES (14, 7965867233573178674);
INSERT INTO history VALUES (15, 4190649800732675770);
INSERT INTO history VALUES (16, 7516492994281366332);
INSERT INTO history VALUES (17, 3249546262386933349);
INSERT INTO history VALUES (18, 3627231178389453706);
INSERT INTO history VALUES (19, 7586944408104437509);
INSERT INTO history VALUES (20, 617538916703056119);
INSERT INTO history VALUES (21, 2931705585586702773);
INSERT INTO history VALUES (22, 3242004526177727664);
INSERT INTO hostnames VALUES ('acme.localhost', 'acme', 'shop', true, 'yamumapyyvhdrxfe2shhygy2wq', false, 16);
INSERT INTO hostnames VALUES ('xn--bcher-kva.example', 'acme', 'shop', false, 'ls4n5lkr7y77usjxy43n4qadnu', false, 17);
INSERT INTO hostnames VALUES ('removed.localhost', 'acme', 'shop', false, 'vzvdigi6lbm6e4r2odd6ccshiu', true, 19);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x65787069726564', '1', 1798266460999);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x636f756e74', '41', 0);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x6772c3b6c39f65', '{"list":[1.5,null,"é"]}', 0);
INSERT INTO kv VALUES ('acme', '\x73686f702f5f746370', '\x63656e74757279', 'true', 4951866461035);
INSERT INTO kv VALUES ('zeta', '\x73686f702f5f746370', '\x636f756e74', '7', 0);
INSERT INTO kv_sizes VALUES ('acme', 221);
INSERT INTO kv_sizes VALUES ('zeta', 47);
INSERT INTO migrations VALUES (1);
INSERT INTO migrations VALUES (2);
INSERT INTO migrations VALUES (3);
INSERT INTO migrations VALUES (4);
INSERT INTO routing VALUES (22);
INSERT INTO secrets VALUES ('acme', '', 'WIDE', '\x177c40f836ee8729e40772e06caa4e246acf30ec92763f400f58f87cbbcea5244e515c', 1798266460962);
INSERT INTO secrets VALUES ('acme', '', 'NARROW', '\x247feae198a2ac67927c13efbc76ebd1987a7e1253a04f41e5a8a941d752d4caacad3d5bb0', 1798266460974);
INSERT INTO secrets VALUES ('acme', 'shop/_tcp', 'NARROW', '\xb332e0e188e20b8d4c57a62ad093067258c1d9ed26e08e32a74487157d0d639996b135', 1798266460986);
INSERT INTO stacks VALUES ('acme', 'retired', 1, false, 1798266460895, 15);
INSERT INTO stacks VALUES ('acme', 'shop/_tcp', 2, true, 1798266460882, 14);
INSERT INTO stacks VALUES ('zeta', 'retired', 1, true, 1798266460853, 12);
INSERT INTO stacks VALUES ('zeta', 'shop/_tcp', 1, true, 1798266460853, 12);
INSERT INTO stacks VALUES ('', '_sys/boot', 1, true, 1798266460867, 13);
INSERT INTO tenants VALUES ('default', false, 0, '', 0, 0, 0, 1);
INSERT INTO tenants VALUES ('acme', false, 0, '', 10, 50, 7, 3);
INSERT INTO tenants VALUES ('zeta', true, 402, 'payment_required', 0, 0, 0, 5);
INSERT INTO tokens VALUES ('o5dy23qp73', 'acme', '\xdb2042a6d0d58f8047b050ab58afc749e09b4f59c69413de342aba2ca92767c3', 1798266460803);
INSERT INTO versions VALUES ('acme', 'retired', 1, 'ba00282cbecd932e3e82d74cc07602109014ca8bdbdc96b349fe6a1757dc1703', 1, 1798266460816, '[{"path":"100/say.txcl","text":"77u/IyBHcsO2w59lDQpFTUlUIC5yZXRpcmVkID0gdHJ1ZQ0K"}]');
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 1, '5ce20ea991d7f9e238c7c1d76248beff1da346a89113d193ee821f2358b6f565', 3, 1798266460816, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAx"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]');
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 2, '6312385b985ba008f270ec17a4ab37cc8de059e6d905bbffe6e811ee57c94545', 3, 1798266460828, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAy"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]');
INSERT INTO versions VALUES ('acme', 'shop/_tcp', 3, 'd072147bc9d660d1526b90aaf05018d4917bb58d7a76cd3253b19835408b42e2', 3, 1798266460841, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAz"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]');
INSERT INTO versions VALUES ('zeta', 'retired', 1, 'ba00282cbecd932e3e82d74cc07602109014ca8bdbdc96b349fe6a1757dc1703', 1, 1798266460853, '[{"path":"100/say.txcl","text":"77u/IyBHcsO2w59lDQpFTUlUIC5yZXRpcmVkID0gdHJ1ZQ0K"}]');
INSERT INTO versions VALUES ('zeta', 'shop/_tcp', 1, 'd072147bc9d660d1526b90aaf05018d4917bb58d7a76cd3253b19835408b42e2', 3, 1798266460853, '[{"path":"100/say.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gInZlcnNpb24iIEVNSVQgLnZlcnNpb24gPSAz"},{"path":"200/call.txcl","text":"V0hFTiBAY2xpZW50Lmpzb24udXJsICE9IG51bGwgV0lUSCB1cmwgPSBAY2xpZW50Lmpzb24udXJsLCBzZWNyZXRzLmhlYWRlcnMuS2V5LnNlY3JldCA9IEBjbGllbnQuanNvbi5zZWNyZXQgRVhFQyAiaHR0cDovL2xvY2FsaG9zdC8i"},{"path":"200/count.txcl","text":"V0hFTiBAY2xpZW50LnRleHQgPT0gImNvdW50IiBXSVRIIGtleSA9ICJjb3VudCIsIGludG8gPSAiLmNvdW50IiBFWEVDICJ0eGNvOi8va3YvaW5jciI="}]');
INSERT INTO versions VALUES ('', '_sys/boot', 1, 'a86e2022b0ffabc0dc6a86a11b7f79a584326fa7055783d58d1a8b93a2a0f096', 1, 1798266460867, '[{"path":"100/closed.txcl","text":"V0hFTiBAdGNwLmxpc3RlbmVyID09ICJkZWZhdWx0IiBFTUlUIEByb3V0ZS50ZW5hbnQgPSAiemV0YSIsIEByb3V0ZS5zdGFjayA9ICJzaG9wL190Y3Ai"}]');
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
ALTER TABLE ONLY secrets
    ADD CONSTRAINT secrets_pkey PRIMARY KEY (tenant, stack, name);
ALTER TABLE ONLY stacks
    ADD CONSTRAINT stacks_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (slug);
ALTER TABLE ONLY tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (tenant, stack, number);
CREATE INDEX hostnames_by_revision ON hostnames USING btree (revision);
CREATE UNIQUE INDEX hostnames_verified_once ON hostnames USING btree (name) WHERE verified;
CREATE INDEX kv_by_expiry ON kv USING btree (expires) WHERE (expires > 0);
CREATE INDEX stacks_by_revision ON stacks USING btree (revision);
CREATE INDEX tenants_by_revision ON tenants USING btree (revision);
ALTER TABLE ONLY hostnames
    ADD CONSTRAINT hostnames_tenant_fkey FOREIGN KEY (tenant) REFERENCES tenants(slug);
ALTER TABLE ONLY stacks
    ADD CONSTRAINT stacks_tenant_name_version_fkey FOREIGN KEY (tenant, name, version) REFERENCES versions(tenant, stack, number);
ALTER TABLE ONLY tokens
    ADD CONSTRAINT tokens_tenant_fkey FOREIGN KEY (tenant) REFERENCES tenants(slug);
