BEGIN;
SET LOCAL search_path = pg_catalog, pg_temp;
SET LOCAL jit = off;
WITH mine AS (
    -- A member can SET ROLE, whether or not it inherits.
    SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER')
), anyone AS (
    SELECT rolname, false AS everyone FROM mine UNION ALL SELECT 'public', true
), powers (rank, power, cure) AS (
    SELECT 1, CASE WHEN rolname = session_user THEN '' ELSE format('can become %I, which ', rolname) END
        || CASE WHEN rolsuper THEN 'is a superuser' WHEN rolcreaterole THEN 'can create roles'
            WHEN rolcreatedb THEN 'can create databases' ELSE 'can replicate' END, NULL
    FROM mine WHERE rolsuper OR rolcreaterole OR rolcreatedb OR rolreplication
    UNION ALL
    SELECT 2, format('is a member of %I', rolname), NULL FROM mine
    WHERE rolname IN ('pg_execute_server_program', 'pg_write_server_files', 'pg_read_server_files', 'pg_write_all_data',
        'pg_signal_backend', 'pg_maintain', 'pg_create_subscription')
    UNION ALL
    SELECT 2, format('can grant the role %s', roleid::regrole), NULL
    FROM pg_auth_members JOIN mine ON member = mine.oid WHERE admin_option
    UNION ALL
    -- An owner can drop a thing, or give itself back what was revoked.
    SELECT 3, format('%s the %s %s', CASE deptype WHEN 'o' THEN 'owns' ELSE 'can set' END, it.type, it.identity), NULL
    FROM (
        SELECT d.* FROM pg_shdepend d JOIN mine ON refobjid = mine.oid
        WHERE dbid IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
            AND (deptype = 'o' OR classid::regclass::text = 'pg_parameter_acl')
            AND classid NOT IN ('pg_largeobject'::regclass, 'pg_default_acl'::regclass)
        OFFSET 0
    ) owned, pg_identify_object(classid, objid, 0) it
    WHERE coalesce(it.schema, '') !~ '^pg_(toast_)?temp' AND it.identity IS NOT NULL
    UNION ALL
    SELECT 4, format('can change %s', c.oid::regclass),
        CASE WHEN everyone THEN format('REVOKE ALL ON %s FROM PUBLIC;', c.oid::regclass) END
    FROM pg_class c, anyone
    WHERE relpersistence <> 't' AND c.oid <> 'pg_settings'::regclass AND CASE
        WHEN relkind = 'S' THEN has_sequence_privilege(rolname, c.oid, 'USAGE, UPDATE')
        WHEN relkind IN ('r', 'p', 'v', 'f') THEN has_table_privilege(rolname, c.oid, 'DELETE, TRUNCATE, TRIGGER')
            OR has_any_column_privilege(rolname, c.oid, 'INSERT, UPDATE')
    END
    UNION ALL
    SELECT 5, format('can create in the schema %I', nspname),
        CASE WHEN everyone THEN format('REVOKE CREATE ON SCHEMA %I FROM PUBLIC;', nspname) END
    FROM pg_namespace n, anyone WHERE nspname !~ '^pg_(toast_)?temp' AND has_schema_privilege(rolname, n.oid, 'CREATE')
    UNION ALL
    SELECT 5, 'can create schemas', CASE WHEN everyone THEN format('REVOKE CREATE ON DATABASE %I FROM PUBLIC;', current_database()) END
    FROM anyone WHERE has_database_privilege(rolname, current_database(), 'CREATE')
    UNION ALL
    SELECT 6, format('can use the foreign server %I', srvname),
        CASE WHEN everyone THEN format('REVOKE USAGE ON FOREIGN SERVER %I FROM PUBLIC;', srvname) END
    FROM pg_foreign_server s, anyone WHERE has_server_privilege(rolname, s.oid, 'USAGE')
    UNION ALL
    SELECT 6, format('can use the foreign data wrapper %I', fdwname),
        CASE WHEN everyone THEN format('REVOKE USAGE ON FOREIGN DATA WRAPPER %I FROM PUBLIC;', fdwname) END
    FROM pg_foreign_data_wrapper w, anyone WHERE has_foreign_data_wrapper_privilege(rolname, w.oid, 'USAGE')
    UNION ALL
    -- These run with their owner's rights or in an untrusted language, and do not promise to only read.
    SELECT 7, format('can call %s, which may write or run programs', p.oid::regprocedure),
        CASE WHEN everyone THEN format('REVOKE EXECUTE ON ROUTINE %s FROM PUBLIC;', p.oid::regprocedure) END
    FROM pg_proc p, anyone
    WHERE provolatile = 'v' AND prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
        AND (prosecdef AND proowner NOT IN (SELECT oid FROM mine)
            OR prolang IN (SELECT oid FROM pg_language WHERE lanispl AND NOT lanpltrusted)
            OR proname IN ('lo_export', 'lo_import', 'pg_read_file', 'pg_read_binary_file', 'pg_file_write', 'pg_file_rename',
                'pg_file_unlink', 'pg_reload_conf', 'pg_promote'))
        AND has_function_privilege(rolname, p.oid, 'EXECUTE')
), found AS (
    SELECT rank, power, max(cure) AS cure FROM powers GROUP BY rank, power
)
-- The gravest few, and the first few that a new role would have too.
SELECT power, cure FROM (
    (SELECT * FROM found WHERE rank = (SELECT min(rank) FROM found) ORDER BY power LIKE 'can become%', power LIMIT 2)
    UNION
    (SELECT * FROM found WHERE cure IS NOT NULL ORDER BY rank, power LIMIT 3)
) few ORDER BY rank, power LIKE 'can become%', power;
COMMIT;
