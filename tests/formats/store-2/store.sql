--
-- PostgreSQL database dump
--

\restrict 4Ih0J5rB5XnOmrzPNJJdbccComgOeNzEVgNHyc7vHjuZA4kT1qBIABELcdkbNHV

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: corate_items; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_items (
    item_id text NOT NULL,
    facts text NOT NULL,
    sequence bigint NOT NULL
);


--
-- Name: corate_log; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_log (
    sequence bigint NOT NULL,
    place integer NOT NULL,
    user_key bigint,
    event_key bytea,
    action text,
    user_id text,
    item_id text,
    "time" bigint,
    value double precision,
    event text,
    role text,
    basket text,
    known double precision
);


--
-- Name: corate_state; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_state (
    id integer NOT NULL,
    version integer NOT NULL,
    identity text NOT NULL,
    sequence bigint NOT NULL,
    refit bigint NOT NULL,
    logged bigint DEFAULT 0 NOT NULL,
    items bigint DEFAULT 0 NOT NULL,
    erased bigint DEFAULT 0 NOT NULL,
    run bigint DEFAULT 0 NOT NULL
);


--
-- Name: corate_writes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.corate_writes (
    sequence bigint NOT NULL
);


--
-- Data for Name: corate_items; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_items VALUES ('sku-1', '{"title": "Kettle", "price": "30"}', 1799094030579268);
INSERT INTO public.corate_items VALUES ('2', '{"available": "false"}', 1799094030579268);
INSERT INTO public.corate_items VALUES ('3', '{"price": "1.25", "tags": "a|b"}', 1799094030579268);
INSERT INTO public.corate_items VALUES ('4', '{"price": null}', 1799094033106125);
INSERT INTO public.corate_items VALUES ('5', '{"title": "Renamed"}', 1799094033106125);


--
-- Data for Name: corate_log; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_log VALUES (1799094030586063, 0, 196488590996381689, '\xff0dbafc59457c95ca5ae449a0cf80c9', 'add', 'ann', '1', 1791728000, 2, NULL, NULL, 'b1', 0);
INSERT INTO public.corate_log VALUES (1799094030586063, 1, 196488590996381689, '\xca0654288bad46c761aea0d599911d73', 'add', 'ann', 'sku-1', 1791728000, 1, NULL, NULL, 'b1', 0);
INSERT INTO public.corate_log VALUES (1799094030586063, 2, 196488590996381689, NULL, 'add', 'ann', '5', 1791728060, 1, 'view', 'interest', NULL, 0);
INSERT INTO public.corate_log VALUES (1799094030586063, 3, 7414946236264885702, '\xf94e2f75e3920a61994541d4a3551104', 'add', 'Zoë O''Neil', '4', 1791728000, 1, 'cart', 'interest', NULL, 0);
INSERT INTO public.corate_log VALUES (1799094030586063, 4, 7414946236264885702, NULL, 'add', 'Zoë O''Neil', '7', 1799094030, 1, NULL, NULL, NULL, 0);
INSERT INTO public.corate_log VALUES (1799094033098875, 0, -5313034760883967178, '\xf4b85916302849355efa9fda18d81612', 'add', 'bob', '8', 1791728900, 3, NULL, NULL, 'b2', 0);
INSERT INTO public.corate_log VALUES (1799094030589062, 0, -1427571476640461800, NULL, 'add', '6', '2', 1790005892, 1, NULL, NULL, NULL, 1);
INSERT INTO public.corate_log VALUES (1799094030591077, 0, -8492120216762400559, NULL, 'set', '1', '2', 1799094030, 7, NULL, NULL, NULL, 0);
INSERT INTO public.corate_log VALUES (1799094030594190, 0, -2745990165152974528, NULL, 'delete', '3', '12', 1799094030, NULL, NULL, NULL, NULL, 0);
INSERT INTO public.corate_log VALUES (1799094030586063, 6, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799094030596036, 0, -5157589955394284102, NULL, 'erase', NULL, NULL, 1799094030, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799094033098875, 1, -5313034760883967178, NULL, 'add', 'bob', 'sku-2', 1791728900, 1, NULL, NULL, 'b2', 0);
INSERT INTO public.corate_log VALUES (1799094033098875, 2, 196488590996381689, NULL, 'add', 'ann', '1', 1791814400, 1, 'return', 'against', NULL, 0);
INSERT INTO public.corate_log VALUES (1799094033101206, 0, -5313034760883967178, NULL, 'add', 'bob', '10', 1799094033, 1, NULL, NULL, NULL, 0);
INSERT INTO public.corate_log VALUES (1799094033102972, 0, -5313034760883967178, NULL, 'set', 'bob', '11', 1799094033, 4, NULL, NULL, NULL, 0);
INSERT INTO public.corate_log VALUES (1799094030586063, 5, NULL, '\x8bca1d2d14ba93adbf9b65cf37f10f30', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799094033109855, 0, 7241025777125414954, NULL, 'erase', NULL, NULL, 1799094033, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799094033112547, 0, 7029724678574312754, NULL, 'erase', NULL, NULL, 1799094033, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.corate_log VALUES (1799094033115061, 0, 4242460365026357869, NULL, 'delete', '5', '3', 1799094033, NULL, NULL, NULL, NULL, 0);


--
-- Data for Name: corate_state; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_state VALUES (1, 2, '9a76aadb241ba665', 1799094033115061, 1799094030598896, 1799094033115061, 1799094033106125, 1799094033112547, 0);


--
-- Data for Name: corate_writes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.corate_writes VALUES (0);
INSERT INTO public.corate_writes VALUES (1799094030579268);
INSERT INTO public.corate_writes VALUES (1799094030586063);
INSERT INTO public.corate_writes VALUES (1799094030589062);
INSERT INTO public.corate_writes VALUES (1799094030591077);
INSERT INTO public.corate_writes VALUES (1799094030594190);
INSERT INTO public.corate_writes VALUES (1799094030596036);
INSERT INTO public.corate_writes VALUES (1799094030598896);
INSERT INTO public.corate_writes VALUES (1799094033098875);
INSERT INTO public.corate_writes VALUES (1799094033101206);
INSERT INTO public.corate_writes VALUES (1799094033102972);
INSERT INTO public.corate_writes VALUES (1799094033106125);
INSERT INTO public.corate_writes VALUES (1799094033109855);
INSERT INTO public.corate_writes VALUES (1799094033112547);
INSERT INTO public.corate_writes VALUES (1799094033115061);


--
-- Name: corate_items corate_items_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_items
    ADD CONSTRAINT corate_items_pkey PRIMARY KEY (item_id);


--
-- Name: corate_log corate_log_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_log
    ADD CONSTRAINT corate_log_pkey PRIMARY KEY (sequence, place);


--
-- Name: corate_state corate_state_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_state
    ADD CONSTRAINT corate_state_pkey PRIMARY KEY (id);


--
-- Name: corate_writes corate_writes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.corate_writes
    ADD CONSTRAINT corate_writes_pkey PRIMARY KEY (sequence);


--
-- Name: corate_items_sequence; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_items_sequence ON public.corate_items USING btree (sequence);


--
-- Name: corate_log_erasures; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_log_erasures ON public.corate_log USING btree (sequence) WHERE (action = 'erase'::text);


--
-- Name: corate_log_events; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX corate_log_events ON public.corate_log USING btree (event_key) WHERE (event_key IS NOT NULL);


--
-- Name: corate_log_users; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX corate_log_users ON public.corate_log USING btree (user_key, sequence);


--
-- PostgreSQL database dump complete
--

\unrestrict 4Ih0J5rB5XnOmrzPNJJdbccComgOeNzEVgNHyc7vHjuZA4kT1qBIABELcdkbNHV

