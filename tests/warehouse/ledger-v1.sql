-- A warehouse with format 1 of the ledger, as release 0.1.0 wrote it. Every later version must open it.
create table public.t (name bigint, name_2 bigint, sold date);
insert into public.t values (1, 2, '2024-03-25');

create schema podsteps;
create table podsteps.ledger_format as select 1 as version;
create table podsteps.ledger (
    id bigint generated always as identity primary key,
    table_name text not null, relation regclass, mode text not null, source text not null,
    rows bigint not null, inserted bigint not null, updated bigint not null, quarantined bigint not null,
    dag_id text, run_id text, task_id text, map_index integer, digest text,
    started_at timestamptz not null default now(), finished_at timestamptz not null default clock_timestamp()
);
create table podsteps.ledger_memory (relation regclass primary key, memory jsonb not null);

insert into podsteps.ledger
    (table_name, relation, mode, source, rows, inserted, updated, quarantined, dag_id, run_id, task_id, map_index, digest)
values ('public.t', 'public.t', 'append', 'a.csv', 1, 1, 0, 0, 'd', 'r', 't', -1, '1:da2113edee3b42d5:56b11be4');
insert into podsteps.ledger_memory values ('public.t', '{
    "names": [[[["Name"], 0], "name"], [[["NAME"], 0], "name_2"], [[["sold"], 0], "sold"]],
    "readings": {"sold": "dmy"},
    "inferred": {"name": "bigint", "name_2": "bigint", "sold": "date"},
    "declared": {},
    "cursor": ["sold", "2024-03-25"]
}');
