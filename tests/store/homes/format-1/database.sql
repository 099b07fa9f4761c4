BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE clients (
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(owner) REFERENCES users (name) ON DELETE CASCADE
);
CREATE TABLE graphs (
	job TEXT NOT NULL, 
	process TEXT NOT NULL, 
	PRIMARY KEY (job), 
	FOREIGN KEY(job) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "graphs" VALUES('b-61ce240494984e8d983fb8cf3f73f095','{"process_graph":{"peaks1":{"process_id":"peaks","arguments":{}},"save_result2":{"process_id":"save_result","arguments":{"data":{"from_node":"peaks1"},"format":"GTiff","options":{}},"result":true}}}');
INSERT INTO "graphs" VALUES('b-b9fa7072782a45549a73b6602c65d6c9','{"process_graph":{"load_collection1":{"process_id":"load_collection","arguments":{"id":"scenes","spatial_extent":null,"temporal_extent":null,"bands":["none"]}},"save_result2":{"process_id":"save_result","arguments":{"data":{"from_node":"load_collection1"},"format":"GTiff","options":{}},"result":true}}}');
INSERT INTO "graphs" VALUES('b-6183ff3fdb1e497fb7a7098f9e2f30ab','{"process_graph":{"load_collection1":{"process_id":"load_collection","arguments":{"id":"scenes","spatial_extent":null,"temporal_extent":null}},"reduce_dimension2":{"process_id":"reduce_dimension","arguments":{"data":{"from_node":"load_collection1"},"dimension":"t","reducer":{"process_graph":{"max1":{"process_id":"max","arguments":{"data":{"from_parameter":"data"}},"result":true}}}}},"save_result3":{"process_id":"save_result","arguments":{"data":{"from_node":"reduce_dimension2"},"format":"GTiff","options":{}},"result":true}}}');
INSERT INTO "graphs" VALUES('b-b308859967394bd1a590f0ea1d3309a6','{"process_graph":{"load_collection1":{"process_id":"load_collection","arguments":{"id":"scenes","spatial_extent":null,"temporal_extent":null}},"reduce_dimension2":{"process_id":"reduce_dimension","arguments":{"data":{"from_node":"load_collection1"},"dimension":"t","reducer":{"process_graph":{"max1":{"process_id":"max","arguments":{"data":{"from_parameter":"data"}},"result":true}}}}},"save_result3":{"process_id":"save_result","arguments":{"data":{"from_node":"reduce_dimension2"},"format":"GTiff","options":{}},"result":true}}}');
INSERT INTO "graphs" VALUES('b-5698d7bae202499b82bff1721a3e0875','{"process_graph":{"load_collection1":{"process_id":"load_collection","arguments":{"id":"scenes","spatial_extent":null,"temporal_extent":null}},"reduce_dimension2":{"process_id":"reduce_dimension","arguments":{"data":{"from_node":"load_collection1"},"dimension":"t","reducer":{"process_graph":{"max1":{"process_id":"max","arguments":{"data":{"from_parameter":"data"}},"result":true}}}}},"save_result3":{"process_id":"save_result","arguments":{"data":{"from_node":"reduce_dimension2"},"format":"GTiff","options":{}},"result":true}}}');
CREATE TABLE homes (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE jobs (
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	lane TEXT NOT NULL, 
	title TEXT, 
	description TEXT, 
	"plan" TEXT, 
	budget DOUBLE, 
	options TEXT NOT NULL, 
	log_level TEXT NOT NULL, 
	status TEXT NOT NULL, 
	progress DOUBLE NOT NULL, 
	error TEXT, 
	attempt INTEGER NOT NULL, 
	interruptions INTEGER NOT NULL, 
	desertions INTEGER NOT NULL, 
	worker TEXT, 
	lease DOUBLE, 
	stopping BOOLEAN NOT NULL, 
	created DOUBLE NOT NULL, 
	updated DOUBLE NOT NULL, 
	queued DOUBLE, 
	started DOUBLE, 
	usage TEXT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(owner) REFERENCES users (name)
);
INSERT INTO "jobs" VALUES('b-61ce240494984e8d983fb8cf3f73f095','ada','batch','Pics d''\xe9t\xe9',NULL,NULL,NULL,'{}','info','finished',100.0,NULL,1,0,0,NULL,NULL,0,1.79905665290345025063e+09,1.7990566535248644352e+09,1.79905665295761084557e+09,1.7990566534462890625e+09,'{"duration":{"value":0.060991,"unit":"seconds"},"cpu":{"value":0.05862,"unit":"cpu-seconds"},"memory":{"value":268058624,"unit":"b"},"disk":{"value":1857032,"unit":"b"},"network":{"value":0,"unit":"b"},"storage":{"value":800,"unit":"b"}}');
INSERT INTO "jobs" VALUES('b-b9fa7072782a45549a73b6602c65d6c9','ada','batch',NULL,NULL,NULL,NULL,'{}','info','error',0.0,'{"message":"Node ''load_collection1'': The value for ''bands'' is invalid: there is no band ''none''. The bands are ''B08''.","code":"ProcessParameterInvalid","path":[{"node_id":"load_collection1","process_id":"load_collection"}]}',1,0,0,NULL,NULL,0,1.79905665291650152206e+09,1.79905665354063415527e+09,1.79905665353248548508e+09,1.79905665353366661072e+09,'{"duration":{"value":0.001862,"unit":"seconds"},"cpu":{"value":0.001859,"unit":"cpu-seconds"},"memory":{"value":270327808,"unit":"b"},"disk":{"value":4203,"unit":"b"},"network":{"value":0,"unit":"b"},"storage":{"value":0,"unit":"b"}}');
INSERT INTO "jobs" VALUES('b-6183ff3fdb1e497fb7a7098f9e2f30ab','ada','batch',NULL,NULL,NULL,NULL,'{"grid":"EPSG:32631;10;100","period":"P1M"}','info','finished',100.0,NULL,1,0,0,NULL,NULL,0,1.79905665295273828506e+09,1.79905665362792062759e+09,1.79905665354562783241e+09,1.79905665354689192772e+09,'{"duration":{"value":0.026368,"unit":"seconds"}}');
INSERT INTO "jobs" VALUES('b-b308859967394bd1a590f0ea1d3309a6','ada','batch',NULL,NULL,NULL,NULL,'{}','info','created',0.0,NULL,0,0,0,NULL,NULL,0,1.79905665363955664635e+09,1.79905665363955760002e+09,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('b-5698d7bae202499b82bff1721a3e0875','ada','batch',NULL,NULL,NULL,NULL,'{}','info','queued',0.0,NULL,1,0,0,NULL,NULL,0,1.79905665364795446396e+09,1.79905665562598729134e+09,1.79905665562598824501e+09,NULL,NULL);
CREATE TABLE leftovers (
	id INTEGER NOT NULL, 
	job TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "leftovers" VALUES(1,'b-5698d7bae202499b82bff1721a3e0875');
CREATE TABLE lineage (
	job TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	path TEXT NOT NULL, 
	sha256 TEXT, 
	is_output BOOLEAN NOT NULL, 
	FOREIGN KEY(job) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "lineage" VALUES('b-61ce240494984e8d983fb8cf3f73f095',1,'/srv/lineo/data/scenes/20240210_B08.tif','429087eaa12224d1e4022b05a587473d41ab9fc8e0b71ecd525f487f3d24cc3f',0);
INSERT INTO "lineage" VALUES('b-61ce240494984e8d983fb8cf3f73f095',1,'/srv/lineo/data/scenes/20240107_B08.tif','2257cf1b41f8e93b259ae927aaf69e4fc060372dc6ad573eca228fa59aacdb74',0);
INSERT INTO "lineage" VALUES('b-61ce240494984e8d983fb8cf3f73f095',1,'openEO.tif','6f07adcfc07f9177f2a2390c8b78fcd3aa0cfe327c15e8e6dd2c5620b0c12673',1);
INSERT INTO "lineage" VALUES('b-6183ff3fdb1e497fb7a7098f9e2f30ab',1,'/srv/lineo/data/scenes/20240210_B08.tif','429087eaa12224d1e4022b05a587473d41ab9fc8e0b71ecd525f487f3d24cc3f',0);
INSERT INTO "lineage" VALUES('b-6183ff3fdb1e497fb7a7098f9e2f30ab',1,'/srv/lineo/data/scenes/20240107_B08.tif','2257cf1b41f8e93b259ae927aaf69e4fc060372dc6ad573eca228fa59aacdb74',0);
INSERT INTO "lineage" VALUES('b-6183ff3fdb1e497fb7a7098f9e2f30ab',1,'openEO_x500y5599_2024-01--P1M_B08.tif','045e425641bd087c69e323ed756cb726c94789023ec6eb8e1b212e36675a49d1',1);
INSERT INTO "lineage" VALUES('b-6183ff3fdb1e497fb7a7098f9e2f30ab',1,'openEO_x500y5599_2024-02--P1M_B08.tif','9ca02cac5bba598a0c1214142382c509ec2b96b54bfa5d1b35c409d731ac22a3',1);
CREATE TABLE logs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	job TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	level TEXT NOT NULL, 
	message TEXT NOT NULL, 
	details TEXT NOT NULL, 
	FOREIGN KEY(job) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "logs" VALUES(1,'b-61ce240494984e8d983fb8cf3f73f095',1.79905665345150947571e+09,'info','The job has started.','{}');
INSERT INTO "logs" VALUES(2,'b-61ce240494984e8d983fb8cf3f73f095',1.79905665351227068901e+09,'info','Node ''peaks1/load_collection1'' read ''B08'' on 2 dates from 2 files.','{}');
INSERT INTO "logs" VALUES(3,'b-61ce240494984e8d983fb8cf3f73f095',1.79905665352500271797e+09,'info','Finished in 0.06 s. Results: ''openEO.tif''. STAC items: ''openEO.stac-item.json''.','{}');
INSERT INTO "logs" VALUES(4,'b-61ce240494984e8d983fb8cf3f73f095',1.79905665352506113052e+09,'info','Provenance: ''provenance.json'', ''provenance.svg'', ''provenance.png'', ''provenance.provn'', ''provenance.ttl'', ''provenance.xml'', ''provenance.zip''.','{}');
INSERT INTO "logs" VALUES(5,'b-b9fa7072782a45549a73b6602c65d6c9',1.79905665353556656837e+09,'info','The job has started.','{}');
INSERT INTO "logs" VALUES(6,'b-b9fa7072782a45549a73b6602c65d6c9',1.79905665354080700874e+09,'error','Node ''load_collection1'': The value for ''bands'' is invalid: there is no band ''none''. The bands are ''B08''.','{"code":"ProcessParameterInvalid","path":[{"node_id":"load_collection1","process_id":"load_collection"}]}');
INSERT INTO "logs" VALUES(7,'b-b9fa7072782a45549a73b6602c65d6c9',1.7990566535408706665e+09,'info','Provenance: ''provenance.json'', ''provenance.svg'', ''provenance.png'', ''provenance.provn'', ''provenance.ttl'', ''provenance.xml'', ''provenance.zip''.','{}');
INSERT INTO "logs" VALUES(8,'b-6183ff3fdb1e497fb7a7098f9e2f30ab',1.79905665354854035378e+09,'info','The job has started.','{}');
INSERT INTO "logs" VALUES(9,'b-6183ff3fdb1e497fb7a7098f9e2f30ab',1.79905665359654450417e+09,'info','Planned 2 tasks.','{}');
INSERT INTO "logs" VALUES(10,'b-6183ff3fdb1e497fb7a7098f9e2f30ab',1.7990566536280708313e+09,'info','Finished in 0.03 s. Results: ''openEO_x500y5599_2024-01--P1M_B08.tif'', ''openEO_x500y5599_2024-02--P1M_B08.tif''.','{}');
INSERT INTO "logs" VALUES(11,'b-6183ff3fdb1e497fb7a7098f9e2f30ab',1.7990566536281349659e+09,'info','Provenance: ''provenance.json'', ''provenance.svg'', ''provenance.png'', ''provenance.provn'', ''provenance.ttl'', ''provenance.xml'', ''provenance.zip''.','{}');
CREATE TABLE processes (
	owner TEXT NOT NULL, 
	id TEXT NOT NULL, 
	process TEXT NOT NULL, 
	PRIMARY KEY (owner, id), 
	FOREIGN KEY(owner) REFERENCES users (name) ON DELETE CASCADE
);
INSERT INTO "processes" VALUES('ada','peaks','{"process_graph":{"load_collection1":{"process_id":"load_collection","arguments":{"id":"scenes","spatial_extent":null,"temporal_extent":null}},"reduce_dimension2":{"process_id":"reduce_dimension","arguments":{"data":{"from_node":"load_collection1"},"dimension":"t","reducer":{"process_graph":{"max1":{"process_id":"max","arguments":{"data":{"from_parameter":"data"}},"result":true}}}},"result":true}},"parameters":[],"id":"peaks"}');
CREATE TABLE service_logs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	service TEXT NOT NULL, 
	time DOUBLE NOT NULL, 
	level TEXT NOT NULL, 
	message TEXT NOT NULL, 
	code TEXT, 
	FOREIGN KEY(service) REFERENCES services (id) ON DELETE CASCADE
);
INSERT INTO "service_logs" VALUES(1,'w-a9ca3e19b13c4a108d71ee2c0af1d88f',1.7990566537110376358e+09,'info','The map shows bands: ''B08''.',NULL);
CREATE TABLE services (
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	revision TEXT NOT NULL, 
	title TEXT, 
	description TEXT, 
	process TEXT NOT NULL, 
	configuration TEXT NOT NULL, 
	attributes TEXT NOT NULL, 
	enabled BOOLEAN NOT NULL, 
	log_level TEXT NOT NULL, 
	created DOUBLE NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(owner) REFERENCES users (name) ON DELETE CASCADE
);
INSERT INTO "services" VALUES('w-a9ca3e19b13c4a108d71ee2c0af1d88f','ada','a-test-key','d484f9ec914d4c5086e4c3d0de7d50e9',NULL,NULL,'{"process_graph":{"peaks1":{"process_id":"peaks","arguments":{},"result":true}}}','{"colormap":["black","white"],"tile_size":256,"overviews":"auto","range":[0,255]}','{"bounds":[2.9999999999999916,50.55166258548081,3.0005646267190027,50.55193238270382],"range":[0,255],"labels":{"bands":["B08"]},"overviews":true}',1,'info',1.79905665365529489517e+09);
CREATE TABLE tallies (
	lane TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	code TEXT NOT NULL, 
	bound DOUBLE NOT NULL, 
	attempts BIGINT NOT NULL, 
	waited DOUBLE NOT NULL, 
	ran DOUBLE NOT NULL, 
	PRIMARY KEY (lane, outcome, code, bound)
);
INSERT INTO "tallies" VALUES('batch','finished','',0.1,2,4.89942312240600585938e-01,1.5960407257080078125e-01);
INSERT INTO "tallies" VALUES('batch','error','ProcessParameterInvalid',0.1,1,1.181125640869140625e-03,6.9675445556640625e-03);
INSERT INTO "tallies" VALUES('tiles','finished','',0.1,1,5.4099559783935546875e-03,3.94561290740966796875e-02);
CREATE TABLE tokens (
	sha256 TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	client TEXT, 
	refresh TEXT, 
	expires DOUBLE NOT NULL, 
	PRIMARY KEY (sha256), 
	FOREIGN KEY(owner) REFERENCES users (name) ON DELETE CASCADE, 
	FOREIGN KEY(client) REFERENCES clients (id) ON DELETE CASCADE, 
	FOREIGN KEY(refresh) REFERENCES vouchers (sha256) ON DELETE CASCADE
);
INSERT INTO "tokens" VALUES('1fa5fc5cbb9e01234086623f43d4a01357a55951188df771e198b3ec81bb5a75','ada',NULL,NULL,1.80164865280460882187e+09);
INSERT INTO "tokens" VALUES('3515e61add4d5818724906a178bdd3a252489271e37d334921f920955831c11d','ada',NULL,NULL,1.80164865561858177185e+09);
CREATE TABLE users (
	name TEXT NOT NULL, 
	password_hash TEXT NOT NULL, 
	allow_udf BOOLEAN NOT NULL, 
	disabled BOOLEAN NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "users" VALUES('ada','scrypt:32768:8:1$kTyW8P07ZMdQZ5Qk$8de39c578728952ab81c3248ad5877595099b83d812658d9c9d51014470a1ed63b4f00a5f44dfbc3ba830e0270e8d0310751151b0073495d9ebd89610f4bee58',0,0);
INSERT INTO "users" VALUES('admin','scrypt:32768:8:1$PPDrSIp5HfBfaSup$6778360447c0a664c33270a6369b666660abf70448392d144e608593cc7f83b448a8b11a2817b8e871a76adef37aae3324f5e30964779cd326b43fee3f969dca',0,0);
CREATE TABLE vouchers (
	sha256 TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	client TEXT NOT NULL, 
	owner TEXT, 
	user_code TEXT, 
	scope TEXT NOT NULL, 
	code_challenge TEXT, 
	redirect_uri TEXT, 
	nonce TEXT, 
	expires DOUBLE NOT NULL, 
	PRIMARY KEY (sha256), 
	FOREIGN KEY(owner) REFERENCES users (name) ON DELETE CASCADE
);
CREATE INDEX ix_vouchers_expires ON vouchers (expires);
CREATE INDEX ix_vouchers_user_code ON vouchers (user_code);
CREATE INDEX ix_tokens_refresh ON tokens (refresh);
CREATE INDEX jobs_in_line ON jobs (status, lane, queued);
CREATE INDEX jobs_by_owner ON jobs (owner, lane, created, id);
CREATE INDEX ix_logs_job ON logs (job);
CREATE INDEX ix_services_owner ON services (owner);
CREATE INDEX ix_service_logs_service ON service_logs (service);
CREATE INDEX ix_lineage_sha256 ON lineage (sha256);
CREATE INDEX ix_lineage_job ON lineage (job);
CREATE INDEX lineage_by_path ON lineage (path);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('logs',11);
INSERT INTO "sqlite_sequence" VALUES('service_logs',1);
COMMIT;
