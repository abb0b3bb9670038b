-- The portal's listings. A project under two channels gives two rows, which covisit merges into one item.
SELECT
    concat(CAST(c.city_id_web_ip AS STRING), '_', CAST(p.prj_listid AS STRING)) AS item_id,
    (p.prj_disp = 1 AND w.salestat = 3) AS eligible,  -- shown on the site, and on sale
    w.itemname AS name,
    c.city_name AS city,
    p.prj_dist AS district,
    p.prj_block AS block,
    w.channel,
    w.price,
    p.map_x,
    p.map_y
FROM portal.dwb_web_w_channel w
INNER JOIN portal.dwb_web_project p ON p.prj_id = w.prj_id
INNER JOIN portal.dwd_city_info c ON c.city_id = p.prj_city
