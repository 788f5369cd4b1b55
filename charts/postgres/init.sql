-- Runs once, when the data directory is new.
\getenv airflow_password AIRFLOW_PASSWORD
\getenv writer_password WRITER_PASSWORD
\getenv reader_password READER_PASSWORD

create role airflow login password :'airflow_password';
create role warehouse_writer login password :'writer_password';
create role warehouse_reader login password :'reader_password';

create database airflow owner airflow;
create database warehouse owner warehouse_writer;
revoke all on database airflow, warehouse, postgres, template1 from public;
grant connect on database warehouse to warehouse_reader;

\connect warehouse
alter default privileges for role warehouse_writer grant usage on schemas to warehouse_reader;
alter default privileges for role warehouse_writer grant select on tables to warehouse_reader;
