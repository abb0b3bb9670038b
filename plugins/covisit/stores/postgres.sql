-- The serving tables in Postgres, made by the first load. {schema} is covisit's `database`.
-- Nothing is IF NOT EXISTS: a table of the same name would be someone else's, and a load would empty it.
CREATE TABLE {schema}.release (format integer NOT NULL, release_id text NOT NULL, build_id text NOT NULL, ds text NOT NULL);

CREATE TABLE {schema}.similar_items_json (key text NOT NULL, value json NOT NULL);
CREATE TABLE {schema}.user_recommendations_json (key text NOT NULL, value json NOT NULL);
CREATE TABLE {schema}.items_json (key text NOT NULL, value json NOT NULL);

-- Hash indexes take keys of any length. One overlong id in a log would make a B-tree refuse the whole load.
CREATE INDEX ON {schema}.similar_items_json USING hash (key);
CREATE INDEX ON {schema}.user_recommendations_json USING hash (key);
CREATE INDEX ON {schema}.items_json USING hash (key);

CREATE VIEW {schema}.similar_items AS
SELECT list.key AS item_id, entry.rank, entry.similar_id, entry.score, entry.source, entry.co_count, live.ds, live.build_id
FROM {schema}.similar_items_json AS list
CROSS JOIN json_to_recordset(list.value)
    AS entry (rank integer, similar_id text, score double precision, source text, co_count bigint)
CROSS JOIN {schema}.release AS live;

CREATE VIEW {schema}.user_recommendations AS
SELECT list.key AS user_id, entry.rank, entry.item_id, entry.score, entry.source, entry.because_id, live.ds, live.build_id
FROM {schema}.user_recommendations_json AS list
CROSS JOIN json_to_recordset(list.value)
    AS entry (rank integer, item_id text, score double precision, source text, because_id text)
CROSS JOIN {schema}.release AS live;

CREATE VIEW {schema}.items AS
SELECT key AS item_id, (value ->> 'eligible')::boolean AS eligible, value -> 'attributes' AS attributes
FROM {schema}.items_json;
